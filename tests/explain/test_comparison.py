"""Comparing numbers of clusters: each figure against the function or formula behind it."""

import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn import cluster as sk
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from clustering import IHSK, KMeans, MeanShift, NoStructureWarning, compare, plot, rules
from clustering._core.model import Projection
from clustering._core.rows import DenseRows
from clustering._explain.comparison import _describe_change
from clustering._ihsk.model_selection import log_likelihood_and_entropy
from tests.explain.customers import CUSTOMERS
from tests.support import QUICK, ROOT, degenerate

# Two far pairs of blobs, of which the first pair is the wider apart.
SIZES = [120, 90, 60, 30]
BLOB = np.repeat(range(4), SIZES)
CENTERS = np.array([[0, 0], [0, 30], [100, 100], [112, 100]])
X = pd.DataFrame(CENTERS[BLOB] + np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
CRITERIA = ["log_likelihood", "bic", "icl", "entropy"]


@pytest.fixture(scope="module")
def found():
    return compare(KMeans(random_state=0), X, range(1, 6))


def test_each_row_is_of_a_plain_fit(found):
    table = found.to_frame()
    assert (table.index.name, list(table.index)) == ("n_clusters", [1, 2, 3, 4, 5])
    for k, model in found.models.items():
        labels = KMeans(k, random_state=0).fit_predict(X)
        assert_array_equal(model.labels_, labels)
        assert table.smallest_share[k] == pytest.approx(np.bincount(labels).min() / 300)
        assert table.fidelity[k] == rules(model, X).fidelity
    assert table.min_stability[:4].tolist() == [1] * 4
    assert table.min_stability[5] < table.mean_stability[5] < 1
    assert table.change[:4].tolist() == [
        "",
        "0 split into 0 and 1",
        "0 split into 0 and " + str(found.models[3].labels_[120]),
        f"{found.models[3].labels_[-1]} split into 2 and 3",
    ]
    assert table.nests_in[4] == (2, 3)
    own = KMeans(range(2, 6), random_state=0).fit(X).n_clusters_
    assert table.index[table.chosen].tolist() == [own]
    assert not set(CRITERIA) & set(table)


@pytest.mark.parametrize(
    ("flows", "words"),
    [
        ([[50, 1, 20], [2, 30, 0]], "0 split into 0 and 2"),
        ([[5, 5, 0, 0], [0, 0, 5, 5]], "0 split into 0 and 1; 1 split into 2 and 3"),
        ([[40, 0, 10], [0, 40, 10]], "regrouped"),
        ([[50, 40, 9], [1, 0, 0]], "regrouped"),
        ([[5, 0], [0, 5]], "the same"),
    ],
)
def test_the_change_in_words(flows, words):
    assert _describe_change(np.array(flows)) == words


@pytest.mark.thorough
def test_the_penguins_have_two_three_and_six_clusters():
    penguins = pd.read_csv(ROOT / "examples" / "penguins.csv").drop(columns="species")
    table = compare(IHSK(random_state=0), penguins).to_frame()
    assert (table.min_stability[[2, 3, 6]] >= 0.75).all()
    assert (table.min_stability[[7, 8]] < 0.6).all()
    assert {2, 3} <= set(table.nests_in[6])
    assert table.bic.idxmin() == 6


def test_weights_count_in_the_shares_and_a_row_of_weight_0_in_nothing():
    weights = np.array([1.0, 1, 0, 7])[BLOB]
    given = weights.copy()
    table = compare(IHSK(**QUICK), X, [2, 3], sample_weight=weights).to_frame()
    assert_array_equal(weights, given)
    assert table.smallest_share[3] == pytest.approx(90 / 420)
    kept = weights > 0
    expected = compare(IHSK(**QUICK), X[kept], [2, 3], sample_weight=1e6 * weights[kept]).to_frame()
    assert_allclose(table[CRITERIA], expected[CRITERIA], rtol=1e-4)


def test_the_log_likelihood_is_that_of_scipys_densities():
    rng = np.random.default_rng(1)
    table = X.assign(c=X.a + X.b + rng.normal(size=300), d=np.array(list("pqqr"))[BLOB])
    table = table.mask(rng.random(table.shape) < 0.1)
    mixture = IHSK(3, selectivity=0, **QUICK).fit(table)._model.mixture
    (numbers,), (levels,) = mixture.numeric, mixture.categorical
    rows, weights = rng.random((40, 4)), rng.random(40)
    rows[:, levels.columns] = rng.integers(3, size=(40, 1))
    rows[rng.random(rows.shape) < 0.2] = np.nan

    correlation = numbers.loadings @ numbers.loadings.T + np.diag(numbers.uniquenesses)
    log_joint = np.tile(np.log(mixture.mixing_weights), (40, 1))
    for i, z in enumerate(numbers.standardizer.transform(rows)):
        has, level = ~np.isnan(z), rows[i, levels.columns[0]]
        for j in range(3):
            scale = correlation * np.sqrt(np.outer(numbers.variances[j], numbers.variances[j]))
            if has.any():
                t = stats.multivariate_t(numbers.means[j, has], scale[has][:, has], numbers.dof)
                log_joint[i, j] += t.logpdf(z[has])
            if not np.isnan(level):
                log_joint[i, j] += levels.log_probs[j, int(level)]
    densities = logsumexp(log_joint, axis=1)
    entropies = stats.entropy(np.exp(log_joint - densities[:, None]), axis=1)
    sums = log_likelihood_and_entropy(DenseRows(rows, weights), Projection(), mixture)
    assert_allclose(sums, [densities @ weights, entropies @ weights])


@degenerate
def test_the_criteria_of_latent_classes_are_the_textbooks():
    """Six binary answers, in two classes. For one class the likelihood is known exactly."""
    rng, n = np.random.default_rng(0), 800
    answers = rng.random((n, 6)) < np.where(rng.random((n, 1)) < 0.4, 0.85, 0.2)
    table = compare(IHSK(**QUICK), pd.DataFrame(answers), [1, 2, 3]).to_frame()
    independent = stats.bernoulli(answers.mean(axis=0)).logpmf(answers).sum()
    assert table.log_likelihood[1] == pytest.approx(independent, abs=0.01)
    k = table.index.to_numpy()
    assert_allclose(table.bic, -2 * table.log_likelihood + (7 * k - 1) * np.log(n))
    entropy = (table.icl - table.bic) / 2
    assert_allclose(table.entropy[1:], 1 - entropy[1:] / (n * np.log(k[1:])))
    assert np.isnan(table.entropy[1])
    assert table.bic.idxmin() == 2


@pytest.mark.parametrize(
    "model",
    [
        sk.KMeans(n_init=3),
        sk.AgglomerativeClustering(),
        make_pipeline(StandardScaler(with_std=False), KMeans()),
        make_pipeline(StandardScaler(), IHSK(**QUICK)),
        IHSK(method="original", selectivity=0, **QUICK),
        KMeans(size_min=10),
    ],
)
def test_any_clusterer_with_n_clusters(model):
    before = repr(model)
    result = compare(model, X, (4, 2))
    smallest = np.bincount(clone(result.models[4]).fit_predict(X)).min() / 300
    assert_allclose(result.to_frame().smallest_share, [0.3, smallest])
    assert repr(model) == before
    assert repr(result) == repr(compare(model, X, [2, 4]))


def test_text_has_no_rules():
    topics = make_pipeline(TfidfVectorizer(), KMeans())
    assert compare(topics, CUSTOMERS.review.tolist(), [3]).to_frame().fidelity.isna().all()


def test_a_fitted_model_is_compared_on_the_columns_that_it_saw():
    result = compare(KMeans(2).fit(X), X.assign(churned="no"), [2])
    assert result.models[2].feature_names_in_.tolist() == ["a", "b"]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda X: dd.from_pandas(X, 2)])
def test_any_frame_gives_the_same_table(convert):
    assert repr(compare(IHSK(**QUICK), convert(X), [3])) == repr(compare(IHSK(**QUICK), X, [3]))


def test_a_long_table_is_refitted_on_samples(monkeypatch):
    lengths, fit = [], KMeans.fit
    monkeypatch.setattr(KMeans, "fit", lambda m, X, **k: lengths.append(len(X)) or fit(m, X, **k))
    compare(KMeans(), np.tile(X, (10, 1)), [2])
    assert lengths == [3_000] + [1_000] * 4


def test_a_warning_is_given_once():
    noise = np.random.default_rng(0).normal(size=(100, 3))
    with pytest.warns(NoStructureWarning) as caught:
        compare(IHSK(**QUICK), noise, [2, 3])
    assert [each.filename for each in caught] == [__file__]


def test_a_progress_bar(capsys):
    compare(KMeans(verbose=1), X, [2, 3])
    shown = capsys.readouterr().err
    assert "compare: " in shown
    assert "stability" not in shown


def test_it_prints_and_pickles_without_the_table(found):
    assert "0 split into 0 and 1" in repr(found)
    assert "0 split into 0 and 1" in found._repr_html_()
    saved = pickle.dumps(found)
    assert b"_explain" not in saved
    assert not any(value.tobytes() in saved for value in X.a.to_numpy())
    assert pickle.loads(saved).to_frame().equals(found.to_frame())


def test_the_plot_has_a_dot_for_each_cluster_and_a_line_for_each_flow(found):
    ax = plot.comparison(found)
    assert len(ax.collections) == 1 + 2 + 3 + 4 + 5
    assert len(ax.lines) == 2 + 3 + 4 + 5
    widths = [line.get_linewidth() for line in ax.lines[:2]]
    assert widths[0] / widths[1] == pytest.approx(210 / 90)
    assert {"70%", "30%", "10%"} <= {text.get_text() for text in ax.texts}
    # Nested clusters are drawn without a crossing.
    for row in range(4):
        ends = sorted(tuple(line.get_xdata()) for line in ax.lines if line.get_ydata()[0] == row)
        assert [below for _, below in ends] == sorted(below for _, below in ends)
    plt.close("all")
    with pytest.raises(TypeError, match=r"compare\(model, X\)"):
        plot.comparison(found.models[2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MeanShift(), X), "MeanShift has no n_clusters"),
        ((X, KMeans()), "Swap"),
        ((KMeans(), X, []), "sequence of integers"),
        ((KMeans(), X, "auto"), "sequence of integers"),
        ((KMeans(), X, [0, 2]), "sequence of integers"),
        ((sk.KMeans(), X, [2, 301]), "Ask for fewer clusters"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(*arguments)


def test_compare_says_that_it_leaves_a_models_examples_out():
    X = np.random.default_rng(0).normal(8 * (np.arange(100) % 2)[:, None], 1, (100, 2))
    model = IHSK(2, random_state=0).fit(X, examples={"a": [0, 2], "b": [1, 3]})
    with pytest.warns(UserWarning, match="without the model's examples"):
        compare(model, X, [2])


def test_a_fitted_search_stands_for_its_best_model(found):
    search = GridSearchCV(KMeans(random_state=0), {"n_clusters": [2, 3]}, cv=2).fit(X)
    assert_array_equal(compare(search, X, [2, 4]).models[4].labels_, found.models[4].labels_)
