import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline

from clustering import IHSK, KMeans, MeanShift, plot
from tests.support import B_LABELS, QUICK, B, means_of, planted

HOSTILE = ["$x_$", r"<b>$\frac$"]
FRAME = pd.DataFrame(np.c_[planted(300, 3, 0, 20)[0], B]).add_prefix("noise ")
FRAME.columns = [*FRAME.columns[:-2], *HOSTILE]


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()  # Names that were taken for mathematics fail here.
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    return IHSK(**QUICK).fit(FRAME)


def drawn_points(ax):
    return np.vstack([dots.get_offsets() for dots in ax.collections])


def test_clusters_are_drawn_in_the_two_telling_columns():
    _, given = plt.subplots()
    ax = plot.clusters(B_LABELS, FRAME, ax=given)
    assert ax is given
    order = [HOSTILE.index(name) for name in (ax.get_xlabel(), ax.get_ylabel())]
    assert_allclose(sorted(drawn_points(ax).tolist()), sorted(B[:, order].tolist()))
    assert_allclose([text.get_position() for text in ax.texts], means_of(B, B_LABELS)[:, order])


def test_columns_may_be_named_or_numbered():
    ax = plot.clusters(B_LABELS, FRAME, columns=["noise 3", 21])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("noise 3", HOSTILE[1])
    assert (
        plot.clusters(B_LABELS, FRAME.assign(text="a"), columns=HOSTILE).get_xlabel() == HOSTILE[0]
    )
    with pytest.raises(ValueError, match="columns must be two"):
        plot.clusters(B_LABELS, FRAME, columns=["nothing", 0])


def test_a_projection_is_used_where_no_pair_will_do():
    X, y = planted(300, 3, 40, 0, separation=0.8)
    assert "component" in plot.clusters(y, X).get_xlabel()


def test_a_long_table_is_sampled_but_keeps_its_small_clusters():
    X, y = make_blobs([200_000, 5], centers=[[0, 0], [99, 99]], random_state=0)
    points = drawn_points(plot.clusters(y, X))
    assert len(points) < 25_000
    assert (points[:, 0] > 50).sum() == 5


def test_one_column_one_cluster_and_noise():
    assert plot.clusters(B_LABELS, B[:, :1]).get_ylabel() == "cluster"
    assert len(drawn_points(plot.clusters(np.zeros(300, int), FRAME))) == 300
    assert [text.get_text() for text in plot.clusters(B_LABELS - 1, B).texts] == ["0", "1"]


def test_the_profile_shows_the_most_telling_columns(model):
    ax = plot.profile(model, FRAME, top=2)
    assert {label.get_text() for label in ax.get_yticklabels()} == set(HOSTILE)
    assert plot.profile(np.arange(300) % 50, FRAME).images[0].get_array().shape == (15, 50)


def test_importances_history_and_scores_are_the_models(model):
    bars = plot.importances(make_pipeline(model)).containers[0]
    assert_allclose(bars.datavalues, np.sort(model.feature_importances_)[:-3:-1])
    assert_allclose(plot.history(model).lines[0].get_ydata(), model.fitness_history_)
    assert dict(plot.scores(model).lines[0].get_xydata()) == model.n_clusters_scores_


def test_bandwidths_are_the_models():
    model = MeanShift().fit(B)
    counts, chosen = plot.bandwidths(model).lines
    assert dict(counts.get_xydata()) == model.n_clusters_by_bandwidth_
    assert chosen.get_xdata()[0] == model.bandwidth_


@pytest.mark.parametrize("draw", [plot.scores, plot.history, plot.importances, plot.bandwidths])
def test_a_model_with_nothing_to_draw_is_refused(draw):
    with pytest.raises(ValueError, match=r"KMeans has no .* Pass a"):
        draw(KMeans(3).fit(B))
