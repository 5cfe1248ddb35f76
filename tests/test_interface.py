"""The public names and signatures. A release may add to these, and may change none."""

import inspect
import subprocess
import sys

import pytest

import clustering
from clustering import IHSK, KMeans, MeanShift, Profile, metrics, plot
from tests.support import B_LABELS, QUICK, B

SIGNATURES = {
    KMeans: "(n_clusters=8, *, init='auto', n_init='auto', n_local_trials=None, "
    "tournament_size=0.8, metric='euclidean', max_iter=300, tol=1e-05, verbose=0, "
    "random_state=None, copy_x=True, algorithm='lloyd')",
    MeanShift: "(*, bandwidth=None, kernel='auto', n_rings=100, seeds=None, bin_seeding=False, "
    "min_bin_freq=1, cluster_all=True, max_iter=300, n_jobs=None, verbose=0, random_state=0)",
    IHSK: "(n_clusters='auto', *, method='robust', selectivity=0.3, metric='auto', n_init=10, "
    "memory_size=25, memory_rate=0.95, pitch_rate=0.35, pitch_step=0.0005, n_improvisations=500, "
    "max_iter=300, verbose=0, random_state=None)",
    **dict.fromkeys(
        [
            *(KMeans.fit, KMeans.fit_predict, KMeans.fit_transform, KMeans.score),
            *(MeanShift.fit, MeanShift.fit_predict, MeanShift.score),
        ],
        "(self, X, y=None, sample_weight=None)",
    ),
    **dict.fromkeys([IHSK.fit, IHSK.score], "(self, X, y=None)"),
    **dict.fromkeys(
        [KMeans.predict, KMeans.transform, MeanShift.predict, IHSK.predict, IHSK.transform],
        "(self, X)",
    ),
    clustering.profile: "(model, X, *, top=4)",
    clustering.rules: "(model, X, *, max_rules=None, sample_weight=None)",
    clustering.Rules.predict: "(self, X)",
    clustering.Rules.to_sql: "(self, dialect=None)",
    clustering.to_sql: "(model, table, dialect=None)",
    clustering.drift: "(model, X_before, X_after)",
    clustering.report: "(model, X, *, title=None, sample_weight=None, stability='auto', "
    "notes=None, column_labels=None, row_name='rows')",
    clustering.compare: "(model, X, n_clusters=range(2, 9), *, sample_weight=None)",
    clustering.merge: "(model, clusters, *, name=None)",
    clustering.split: "(model, X, cluster, into=2, *, sample_weight=None, examples=None)",
    plot.comparison: "(comparison, *, ax=None)",
    Profile.to_frame: "(self)",
    metrics.cluster_scorer: "(estimator, X, y=None)",
    metrics.error_percentage: "(labels_true, labels_pred)",
    **dict.fromkeys([metrics.relevance, metrics.trace_criterion], "(X, labels)"),
    metrics.stability: "(estimator, X, *, n_resamples=30, random_state=None, n_jobs=None)",
    plot.stability: "(result, *, ax=None)",
    plot.clusters: "(model, X, *, columns=None, ax=None)",
    plot.profile: "(model, X, *, top=15, ax=None)",
    plot.importances: "(model, *, top=20, ax=None)",
    **dict.fromkeys([plot.bandwidths, plot.history, plot.scores], "(model, *, ax=None)"),
}


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def breaks(released, function):
    """The ways in which a call that suited the released signature could fail or change."""
    old = list(inspect.signature(eval(f"lambda {released[1:-1]}: None")).parameters.values())
    new = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    positional = [p.name for p in old if p.kind == p.POSITIONAL_OR_KEYWORD]
    found = []
    if [p.name for p in new if p.kind == p.POSITIONAL_OR_KEYWORD][: len(positional)] != positional:
        found.append("order")
    new_defaults = {p.name: p.default for p in new}
    for parameter in old:
        if parameter.name not in new_defaults:
            found.append(f"{parameter.name} is gone")
        elif parameter.default not in (parameter.empty, new_defaults[parameter.name]):
            found.append(f"{parameter.name} has another default")
    added = [p for p in new if p.name not in [each.name for each in old]]
    return found + [f"{p.name} is required" for p in added if p.default is p.empty]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b=1, *, c=2, d=3: None, []),
        (lambda a=0, b=1, c=2: None, []),
        (lambda a, *, b=1, c=2: None, ["order"]),
        (lambda a, b=1: None, ["c is gone"]),
        (lambda a, b=1, *, c=3: None, ["c has another default"]),
        (lambda a, b=1, *, c=2, d: None, ["d is required"]),
    ],
)
def test_only_a_break_counts_as_one(function, expected):
    assert breaks("(a, b=1, *, c=2)", function) == expected


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__qualname__)
def test_signatures(function):
    assert breaks(SIGNATURES[function], function) == []


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (clustering, "IHSK KMeans MeanShift NoStructureWarning Profile metrics profile"),
        (metrics, "cluster_scorer error_percentage relevance stability trace_criterion"),
        (plot, "bandwidths clusters history importances profile scores stability"),
    ],
)
def test_names(module, names):
    assert set(names.split()) <= set(module.__all__) <= set(dir(module))


@pytest.mark.parametrize(
    ("model", "own"),
    [
        (KMeans(3), "inertia_ n_clusters_scores_"),
        (MeanShift(), "bandwidth_ n_clusters_by_bandwidth_"),
        (
            IHSK(3, **QUICK),
            "feature_importances_ fitness_ fitness_history_ has_structure_ n_clusters_scores_ "
            "support_",
        ),
    ],
)
def test_fitted_attributes(model, own):
    shared = "cluster_centers_ labels_ n_clusters_ n_features_in_ n_iter_"
    assert set(f"{shared} {own}".split()) <= set(dir(model.fit(B)))


def test_profile_attributes():
    names = {"clusters", "sizes", "shares", "columns", "means", "overall", "effects", "top"}
    assert names <= set(dir(clustering.profile(B_LABELS, B)))


def test_no_extra_is_needed_until_it_is_used_and_then_it_is_named():
    result = run(
        "import sys\n"
        "sys.modules.update(matplotlib=None, dask=None)\n"
        "import clustering\n"
        "print(clustering.KMeans(1).fit([[1], [3]]).cluster_centers_)\n"
        "clustering.plot.clusters"
    )
    assert result.stdout == "[[2.]]\n"
    assert "pip install matplotlib" in result.stderr


@pytest.mark.parametrize("name", [name for name in clustering.__all__ if name[0].isupper()])
def test_the_source_of_a_public_class_can_be_read(name):
    assert f"class {name}" in inspect.getsource(getattr(clustering, name))
