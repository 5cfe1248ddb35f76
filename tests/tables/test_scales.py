"""The words of a rating scale are read by their rank."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from clustering import IHSK, drift, profile, rules
from clustering._tables.read import Reader
from clustering._tables.scales import FORCED_CHOICES, SCALES
from tests.explain.databases import case_labels
from tests.tables.reading import MIXED, alone, each_library, floats, kinds

AGREEMENT = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
WORDINGS = [
    ",".join(AGREEMENT),
    "strongly disagree,disagree,somewhat disagree,neither agree nor disagree,somewhat agree,agree",
    "VERY DISSATISFIED,SOMEWHAT DISSATISFIED,NEUTRAL,SOMEWHAT SATISFIED,VERY SATISFIED",
    "Extremely Unlikely,Unlikely,Neutral,Likely,Extremely Likely",
    "Not at all important,Slightly important,Moderately important,Very important",
    "Not important,Slightly important,Moderately important,Important,Very important",
    "Never,Rarely,Sometimes,Often,Always",
    "Poor,Fair,Good,Very good,Excellent",
    "Very poor,Poor,Average,Good,Excellent",
    "low,medium,high",
    "Strongly disagree,Disagree,Agree,Strongly agree",
    "Very dissatisfied,Fairly dissatisfied,Fairly satisfied,Very satisfied",
    "1 - Strongly disagree,2 - Disagree,3 - Neutral,4 - Agree,5 - Strongly agree",
    "very_unhappy,unhappy,neutral,happy,very_happy",
    "Disagree strongly (1),Disagree (2),Neither agree or disagree (3),Agree (4)",
]


@each_library
@pytest.mark.parametrize("wording", WORDINGS)
def test_the_levels_of_a_scale_are_one_step_apart(wrap, wording):
    levels = wording.split(",")
    ranks = floats(wrap(alone([*levels, "n/a", "NA", "Not applicable"] * 3)))[:, 0]
    assert_array_equal(ranks - ranks[0], [*range(len(levels)), np.nan, np.nan, np.nan] * 3)


def test_a_level_that_fit_never_saw_gets_its_rank():
    schema = MIXED.read(alone(["Disagree", "AGREE", "Agree"] * 3)).schema
    later = alone([*AGREEMENT, "Neither agree nor disagree"])
    assert floats(later, schema)[:, 0].tolist() == [0, 1, 2, 3, 4, 2]


@pytest.mark.parametrize(
    "levels",
    [["Agree", "Disagree", "Ask later"], ["Never", "Sometimes", "Occasionally"], ["Low", "Good"]],
)
def test_levels_without_one_clear_order_are_a_category(levels):
    assert kinds(alone(levels * 5)) == ["category"]


@pytest.mark.parametrize(("n_undecided", "kind"), [(5, "ordered"), (50, "category")])
def test_a_nonresponse_is_missing_only_in_a_few_rows(n_undecided, kind):
    table = alone(AGREEMENT * 20 + ["Don't know"] * n_undecided)
    assert kinds(table) == [kind]
    assert np.isnan(floats(table)).sum() == n_undecided * (kind == "ordered")


def test_a_named_category_has_no_order():
    reader = Reader("IHSK", takes_mixed=True, categorical_features=["x"])
    assert kinds(alone(AGREEMENT * 5), reader) == ["category"]


def test_no_two_scales_disagree_on_an_order():
    for first, second in combinations(SCALES + FORCED_CHOICES, 2):
        for a, b in combinations(first.keys() & second.keys(), 2):
            assert (first[a] - first[b]) * (second[a] - second[b]) >= 0, (a, b)


def test_words_cluster_and_are_explained_as_their_codes():
    rng = np.random.default_rng(0)
    codes = rng.normal(1 + 2 * rng.integers(2, size=(300, 1)), 0.8, (300, 5)).round().clip(0, 4)
    X = pd.DataFrame(np.take(AGREEMENT, codes.astype(int))).add_prefix("q")
    model = IHSK(2, random_state=0).fit(X)
    assert_array_equal(model.labels_, IHSK(2, random_state=0).fit_predict(codes))
    assert set(profile(model, X).to_frame()["median"].dropna()) <= set(AGREEMENT)
    found = rules(model, X)
    assert case_labels("sqlite", X, found.to_sql("sqlite")) == found.predict(X).tolist()
    assert drift(model, X, X.assign(q0="Strongly agree")).changed
    assert not drift(model, X, X.apply(lambda column: column.str.upper())).changed
