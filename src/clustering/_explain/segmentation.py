"""Editing a clustering: `merge`, `split`, and the `Segmentation` that they return.

A segmentation is a tree of fitted models. A row starts at the root, and each model sends it on by
its label: to a segment, or to a later model. A merge sends several labels to one segment. A split
sends the rows of one segment to a new model. No edit refits a model, so no other row can move.

A *place* is where a row has got to. A segment is a place from 0 up, and noise is −1. The nodes of
the tree are the places from −2 down, so they keep their numbers when the segments change theirs.
"""

from __future__ import annotations

import html
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from inspect import signature
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone
from sklearn.cluster import KMeans as SklearnKMeans
from sklearn.cluster import MiniBatchKMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from clustering._base import (
    MIN_ROWS_PER_CLUSTER,
    ClusterNamesMixin,
    ParameterError,
    VersionedEstimator,
    cluster_number,
    distinct_names,
    is_integer,
)
from clustering._core.distances import squared_norms
from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.data import (
    SAMPLE_SEED,
    absent_unselected_columns,
    read_table,
    schema_of,
    select_fitted_columns,
)
from clustering._explain.labels import (
    NOISE,
    apply_steps,
    cluster_names_of,
    labels_for,
    n_fitted_clusters,
    pipeline_steps,
    refuse_model_as_table,
    unfreeze,
)
from clustering._explain.stability import (
    adapt_to_resample,
    counted_rows,
    draw_examples,
    fit_and_label,
    seeded_clone,
    weighted_subset,
)
from clustering._formatting import counted, one_line, warn_caller
from clustering._ihsk.estimator import IHSK, read_examples
from clustering._kmeans.estimator import KMeans
from clustering._tables.frames import (
    aligned_with_rows,
    columns_by_name,
    count_rows,
    map_labels,
    map_table,
    take_rows,
    with_empty_columns,
)

# The place of the first node, where every row starts.
ROOT = -2


def merge(model: Any, clusters: Iterable[str | int], *, name: str | None = None) -> Segmentation:
    """Merge two or more clusters into one segment, without refitting the model.

    Rows of the other clusters keep their segment, in any table that is labeled later.

    Parameters
    ----------
    model : fitted clusterer, pipeline or Segmentation
        The model to edit, which must have a `predict` method. It is not modified.
    clusters : list of str or int
        The clusters to merge. A string is a name in `cluster_names_`, and an integer is a label
        that `predict` returns.
    name : str, default=None
        The name of the new segment. None joins the old names, as in "gold + silver".

    Returns
    -------
    Segmentation
        The edited model. The new segment takes the position of the first merged cluster. The other
        segments keep their names and their order, and all are renumbered from 0.

    Examples
    --------
    >>> from clustering import KMeans, merge
    >>> model = KMeans(3, init=[[0], [5], [9]]).fit([[0], [1], [5], [6], [9]])
    >>> merged = merge(model, [0, 2], name="ends")
    >>> merged.cluster_names_[merged.predict([[0], [5], [9]])].tolist()
    ['ends', '1', 'ends']
    """
    old = _as_segmentation(model)
    names = list(old.cluster_names_)
    given = [clusters] if np.isscalar(clusters) else clusters
    joined = sorted({cluster_number(cluster, names) for cluster in given})
    if len(joined) < 2:
        raise ValueError(f"merge needs a list of two or more different clusters; got {clusters!r}.")
    if len(joined) == len(names):
        raise ValueError("Merging all clusters would leave only one. Leave at least one out.")

    names[joined[0]] = " + ".join(names[j] for j in joined) if name is None else name
    numbers = np.arange(len(names))
    numbers[joined] = joined[0]
    kept, new_places = np.unique(numbers, return_inverse=True)
    merged = old._edited(new_places, [names[j] for j in kept])
    if (labels := getattr(pipeline_steps(model)[-1], "labels_", None)) is not None:
        merged.labels_ = map_labels(partial(_moved, new_places), labels)
    return merged


def split(
    model: Any,
    X: Any,
    cluster: str | int,
    into: Any = 2,
    *,
    sample_weight: Any = None,
    examples: Any = None,
) -> Segmentation:
    """Split one cluster into parts, by fitting a second model on the rows of that cluster.

    Rows of the other clusters keep their segment, in X and in any table that is labeled later.

    Parameters
    ----------
    model : fitted clusterer, pipeline or Segmentation
        The model to edit, which must have a `predict` method. It is not modified.
    X : table of shape (n_samples, n_features)
        The whole table. The second model is fitted only on the rows of `cluster`, and may use any
        column that the first model saw. If `model` is a pipeline, it gets the output of the
        pipeline's transformers, whose columns have names only under ``set_output``.
    cluster : str or int
        The cluster to split: a name in `cluster_names_`, or a label that `predict` returns.
    into : int or unfitted clusterer, default=2
        The number of parts, usually 2 or 3, which a clone of the first model then finds. To steer
        the split, pass a model instead, such as ``IHSK(2, feature_weights={"spend": 2})``. An
        `IHSK` reads each column as the first one did, unless it has `categorical_features` or
        `numeric_features` of its own.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row. A row of weight 0 is labeled, but does not affect the fit.
    examples : array-like of shape (n_samples,) or dict, default=None
        Labeled example rows, as for `IHSK.fit`, which steer the split and name its parts. Positions
        refer to the whole of X. In an array, the entries for other clusters' rows are ignored.

    Returns
    -------
    Segmentation
        The edited model. The parts take the position of their cluster, and those of "gold" are
        named "gold 1", "gold 2" and so on. The other segments keep their names and their order,
        and all are renumbered from 0.

    Examples
    --------
    >>> from clustering import KMeans, split
    >>> X = [[0], [1], [2], [8], [9], [50], [51]]
    >>> parts = split(KMeans(2, random_state=0).fit(X), X, 0)
    >>> parts.cluster_names_[parts.labels_].tolist()
    ['0 1', '0 1', '0 1', '0 2', '0 2', '1', '1']
    """
    refuse_model_as_table(X, "split")
    old = _as_segmentation(model)
    names, root = list(old.cluster_names_), old._nodes[0].model
    number = cluster_number(cluster, names)
    divider = _unfitted_divider(root, into)

    inputs, is_counted, weights = old._training_rows(X, sample_weight)
    rows = np.flatnonzero(is_counted & (_route(old._nodes, inputs) == number))
    own_examples = _examples_among(rows, examples, inputs, divider)
    if _reads_alike(divider, root):
        divider._lent_schema = read_table(inputs, root._schema, "split", sample_weight).schema
    _fit_divider(divider, *weighted_subset(inputs, weights, rows), own_examples, names[number])
    vars(divider).pop("_lent_schema", None)  # It has levels that a model may not keep.

    n_parts, place = _count_clusters(divider), ROOT - len(old._nodes)
    parts = [f"{names[number]} {j + 1}" for j in range(n_parts)]
    parts[: len(own_examples)] = cluster_names_of(range(len(own_examples)), divider)
    new_places = np.arange(len(names))
    new_places[number + 1 :] += n_parts - 1
    new_places[number] = place
    divided = old._edited(new_places, names[:number] + parts + names[number + 1 :])
    divided._nodes += (Node(place, divider, number + np.arange(n_parts)),)
    divided.labels_ = labels_for(inputs, pipeline_steps(divided)[-1])
    return divided


class Node(Record, tag="segmentation.node"):
    """A fitted model, which takes the rows at `place` and sends its cluster j to `targets[j]`."""

    place: int
    model: Any
    targets: Ints


class Segmentation(ClusterNamesMixin, VersionedEstimator):
    """A clustering that has been edited: a tree of fitted models, and a mapping to segments.

    `merge` and `split` return a Segmentation, and accept one for further edits. It prints as its
    tree. `profile`, `rules`, `drift`, `report`, `to_sql`, `metrics.stability` and the plots accept
    it like any other clusterer. It has no parameters of its own.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The segment of each row of the last fit or split. On Dask it is lazy, and is left out of
        pickles.
    n_clusters_ : int
        The number of segments.
    cluster_names_ : ndarray of str of shape (n_clusters,)
        The names of the segments. To rename them, assign a list of all the names, or a dict that
        maps some old names or numbers to new names.
    """

    # The fitted steps before the first clusterer. Every node sees their output.
    _first_steps: tuple[Any, ...] = ()
    # The root comes first, and each node before those that it sends rows to.
    _nodes: tuple[Node, ...] = ()
    # Whether this is a clone, which keeps its models only to match new clusters with theirs.
    _is_clone = False
    # Whether the clone is for a resample, to which the models' limits on size must be scaled.
    _fits_resample = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Segmentation:
        """Refit every model in the tree on new rows, and keep the edits and the names.

        Each model is refitted with `warm_start` on the rows that reach it. A k-means model instead
        takes one step from its centers, and that step is shrunk by its sampling noise. The
        transformers of a pipeline are not refitted.

        A ``clone`` of a Segmentation fits its models from scratch, and matches each new cluster
        with the old one that it overlaps most.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Rows with the columns that the first model saw.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A row of weight 0 is labeled, but does not affect the fit.

        Returns
        -------
        Segmentation
            The refitted segmentation. If the call fails, it is left unchanged.
        """
        if not self._nodes:
            raise ValueError("A Segmentation must start from a fitted model. Use merge or split.")
        refit = self._refit_cold if self._is_clone else _refit_warm
        inputs, is_counted, weights = self._training_rows(X, sample_weight)
        nodes: list[Node] = []
        for node in self._nodes:
            rows = np.flatnonzero(is_counted & (_route(nodes, inputs) == node.place))
            if nodes and len(rows) < MIN_ROWS_PER_CLUSTER * len(node.targets):
                warn_caller(
                    f"A cluster that was split has only {counted(len(rows), 'row')} in X, so its "
                    "parts stay as they were. To refit them too, pass more rows of that cluster."
                )
                nodes.append(node)
            else:
                nodes.append(refit(node, *weighted_subset(inputs, weights, rows)))
        draft = self._with(_nodes=tuple(nodes), _is_clone=False)
        draft.labels_ = labels_for(inputs, pipeline_steps(draft)[-1])
        self.__dict__ = draft.__dict__
        return self

    def predict(self, X: Any) -> Any:
        """Return the segment of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Rows with the columns that the models need.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels, with -1 for a model's noise; a lazy Dask array if X is a Dask collection.
        """
        route = partial(_route, self._nodes, ignores_limits=True)
        return map_table(route, self._new_rows(X), np.intp)

    @available_if(lambda self: all(hasattr(node.model, "predict_proba") for node in self._nodes))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Return each row's probability of each segment. Every model must have `predict_proba`.

        A merged segment gets the sum of its clusters' probabilities, and the probability of a split
        cluster is divided among its parts. `predict` follows the tree one model at a time, so for a
        row near a boundary it may not return the most probable segment.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Rows with the columns that the models need.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            Each row sums to 1. It is a lazy Dask array if X is a Dask collection.
        """
        probabilities = partial(_probabilities, self._nodes, self.n_clusters_)
        return map_table(probabilities, self._new_rows(X), float, self.n_clusters_)

    @property
    def n_clusters_(self) -> int:
        """The number of segments."""
        return len(self._cluster_names)

    @property
    def support_(self) -> Bools:
        """If the first model selects columns, those that any of the models uses."""
        all_columns = np.ones_like(self._nodes[0].model.support_)
        return np.any([getattr(n.model, "support_", all_columns) for n in self._nodes], axis=0)

    def __getattr__(self, name: str) -> Any:
        """Attributes that describe the whole table are those of the first model."""
        if self._nodes and name in ("feature_names_in_", "has_structure_", "_schema"):
            return getattr([*self._first_steps, self._nodes[0].model][0], name)
        raise AttributeError(f"'Segmentation' object has no attribute {name!r}")

    def _sliced_segments(self) -> list[str]:
        """The names of the segments that a split made where its model found no structure."""
        sliced = [n for n in self._nodes[1:] if not getattr(n.model, "has_structure_", True)]
        numbers = {j for node in sliced if len(set(node.targets)) > 1 for j in node.targets}
        return [self._cluster_names[j] for j in sorted(numbers) if j >= 0]

    def _with(self, **state: Any) -> Segmentation:
        """A copy with some other attributes. The models are shared, as nothing changes them."""
        changed = object.__new__(type(self))
        changed.__dict__ = self.__dict__ | state
        return changed

    def _edited(self, new_places: Ints, names: list[str]) -> Segmentation:
        """A copy with these segments, in which the rows of old segment j go to `new_places[j]`."""
        nodes = tuple(replace(n, targets=_moved(new_places, n.targets)) for n in self._nodes)
        return self._with(_nodes=nodes, _cluster_names=distinct_names(names))

    def _new_rows(self, X: Any) -> Any:
        """X as the nodes of a fitted segmentation take it."""
        check_is_fitted(self)
        if self._first_steps:
            return apply_steps(self._first_steps, select_fitted_columns(self, X))
        # Raise for a column that some model needs, even if no row of X reaches that model.
        for model in (node.model for node in self._nodes):
            is_ihsk = isinstance(model, IHSK)
            schema = model._columns_to_read(X, "label")[0] if is_ihsk else schema_of(model)
            columns_by_name(X, schema.names if schema else None)
        return X

    def _training_rows(self, X: Any, sample_weight: Any) -> tuple[Any, Bools, Floats | None]:
        """X as the first clusterer takes it, which rows to learn from, and the rows' weights."""
        aligned_with_rows(sample_weight, X)  # This raises if Dask has shuffled X's rows.
        X = with_empty_columns(X, absent_unselected_columns(self, X))
        inputs = apply_steps(self._first_steps, select_fitted_columns(self, X))
        return inputs, *counted_rows(self._nodes[0].model, inputs, sample_weight)

    def _refit_cold(self, node: Node, X: Any, weights: Floats | None) -> Node:
        """The node with a model that has searched these rows anew, as `stability` needs.

        The new clusters are matched with the old for the greatest overlap, and take their targets.
        One that is left over follows the old cluster that has most of its rows.
        """
        rng, old_labels = np.random.default_rng(SAMPLE_SEED), np.asarray(node.model.predict(X))
        examples = draw_examples(old_labels, getattr(node.model, "_n_examples", ()), rng)
        model = seeded_clone(node.model, rng)
        fitted = pipeline_steps(node.model)[-1]
        if self._fits_resample and getattr(fitted, "_constrained_rows", None):
            total = len(old_labels) if weights is None else weights.sum()
            adapt_to_resample(model, total / fitted._sizes.sum())
        labels = fit_and_label(model, X, weights, examples)
        overlaps = np.zeros((_count_clusters(model), len(node.targets)))
        np.add.at(overlaps, (labels, old_labels), (labels != NOISE) & (old_labels != NOISE))
        matches = overlaps.argmax(axis=1)
        new, old = linear_sum_assignment(overlaps, maximize=True)
        matches[new] = old
        return Node(node.place, model, node.targets[matches])

    def _constrained_labels(self, X: Any) -> Any:
        """As `predict`, but rows that were fitted under size limits keep their labels."""
        has_limits = any(getattr(node.model, "_constrained_rows", None) for node in self._nodes)
        return _route(self._nodes, X) if has_limits else self.predict(X)

    def _tree_lines(self, node: Node, indent: str) -> Iterator[str]:
        """A line for each of a node's clusters, with those of any later node below it."""
        names = cluster_names_of(range(len(node.targets)), node.model)
        for name, target in zip(names, node.targets, strict=True):
            lead = f"{indent}cluster {one_line(name)} →"
            if target >= 0:
                yield f"{lead} segment {target}: {one_line(self._cluster_names[target])}"
            else:
                later = self._nodes[ROOT - target]
                yield f"{lead} split by {type(later.model).__name__}"
                yield from self._tree_lines(later, indent + "    ")

    def __repr__(self) -> str:
        if not self._nodes:
            return "Segmentation()"
        root = self._nodes[0]
        title = f"Segmentation of {self.n_clusters_} segments, from {type(root.model).__name__}"
        return "\n".join([title, *self._tree_lines(root, "  ")])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    # Jupyter would otherwise prefer scikit-learn's diagram, which shows only the class's name.
    _repr_mimebundle_ = None

    def __sklearn_clone__(self) -> Segmentation:
        copy = self._with(_is_clone=True, _cluster_names=self._cluster_names.copy())
        copy.__dict__.pop("labels_", None)
        return copy

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._nodes) and not self._is_clone


def _as_segmentation(model: Any) -> Segmentation:
    """Any fitted model as a segmentation, which holds a copy of it."""
    *steps, clusterer = pipeline_steps(model)
    _require_predict(clusterer)
    check_is_fitted(clusterer)
    first_steps = tuple(deepcopy(steps))
    if isinstance(clusterer, Segmentation):
        return clusterer._with(_first_steps=first_steps)
    numbers = np.arange(_count_clusters(clusterer))
    nodes, names = (Node(ROOT, deepcopy(clusterer), numbers),), cluster_names_of(numbers, clusterer)
    return Segmentation()._with(_first_steps=first_steps, _nodes=nodes, _cluster_names=names)


def _require_predict(clusterer: Any) -> None:
    """An edit must hold for later tables too, so its models must be able to label new rows."""
    if not (hasattr(clusterer, "fit") and hasattr(clusterer, "predict")):
        kind = type(clusterer).__name__
        raise ParameterError(f"{kind} cannot predict new rows. Use a model that can, such as IHSK.")


def _count_clusters(model: Any) -> int:
    """The number of a fitted model's clusters. One that has no centers is judged by its labels."""
    return n_fitted_clusters(model) or int(pipeline_steps(model)[-1].labels_.max()) + 1


# --- Sending rows down the tree ---


def _own_columns(model: Any, X: Any) -> Any:
    """X as a node's model takes it. An IHSK finds its own columns, and does not need them all."""
    return X if isinstance(model, IHSK) else select_fitted_columns(model, X)


def _route(nodes: Sequence[Node], X: Any, ignores_limits: bool = False) -> Ints:
    """Each row's place after these nodes. A model sees only the rows that reach it.

    Rows that were fitted under size limits keep the labels of that fit, unless `ignores_limits`.
    """
    places = np.full(count_rows(X), ROOT)
    for node in nodes:
        if len(rows := np.flatnonzero(places == node.place)):
            table = _own_columns(node.model, X if len(rows) == len(places) else take_rows(X, rows))
            labels = node.model.predict(table) if ignores_limits else labels_for(table, node.model)
            places[rows] = _moved(node.targets, np.asarray(labels))
    return places


def _moved(targets: Ints, labels: Ints) -> Ints:
    """Each label's target. A negative label, such as that of noise, stays as it is."""
    return np.where(labels < 0, labels, targets[labels.clip(0)])


def _probabilities(nodes: Sequence[Node], n_segments: int, X: Any) -> Floats:
    """The law of total probability: P(place) = Σ P(node) · P(cluster | node), (n, segments).

    The sum runs over the clusters that lead to the place.
    """
    # A row for each place. Noise and the nodes are negative, and so count from the end.
    of_place = np.zeros((n_segments + 1 + len(nodes), count_rows(X)))
    of_place[ROOT] = 1
    if not of_place.size:  # A model would refuse an empty partition.
        return of_place[:n_segments].T
    for node in nodes:
        given_node = node.model.predict_proba(_own_columns(node.model, X))
        np.add.at(of_place, node.targets, of_place[node.place] * given_node.T)
    return of_place[:n_segments].T


# --- The model that divides a cluster ---


def _unfitted_divider(root: Any, into: Any) -> Any:
    """A copy of `into`; or if that is a number, of the first clusterer, for so many clusters."""
    if hasattr(into, "get_params") and not isinstance(into, type):
        _require_predict(into)
        if np.array_equal(getattr(into, "n_clusters", 2), 1):
            raise ValueError("into has n_clusters=1, which would split nothing. Ask for 2 or more.")
        return clone(unfreeze(into))
    if not is_integer(into) or into < 2:
        raise ParameterError("into", into, "an integer >= 2, or a clusterer such as IHSK(2)")
    if not hasattr(root, "n_clusters"):
        raise ValueError(f"{type(root).__name__} has no n_clusters. Pass into=KMeans({into}).")
    # The root's start and its limits were meant for the whole table, so they get their defaults.
    parameters = signature(type(root)).parameters
    reset = parameters.keys() & {"init", "size_min", "size_max"}
    return clone(root).set_params(n_clusters=into, **{x: parameters[x].default for x in reset})


def _reads_alike(divider: Any, root: Any) -> bool:
    """Whether both models take mixed tables, and the divider declares no readings of its own.

    Declarations may be arrays, so they are compared as text.
    """
    if not all(isinstance(model, IHSK) and model.method == "robust" for model in (divider, root)):
        return False
    declared = attrgetter("categorical_features", "numeric_features")
    return repr(declared(divider)) in (repr(declared(root)), repr(declared(IHSK())))


def _examples_among(rows: Ints, examples: Any, X: Any, divider: Any) -> dict[str, Ints]:
    """The examples of each name, by their positions among these rising rows of X."""
    if examples is None:
        return {}
    if not has_fit_parameter(pipeline_steps(divider)[-1], "examples"):
        raise ValueError(f"{type(divider).__name__} takes no examples. Pass into=IHSK(...).")
    labeled = read_examples(aligned_with_rows(examples, X), count_rows(X))
    is_inside = np.isin(labeled.rows, rows)
    if not is_inside.any() or (isinstance(examples, Mapping) and not is_inside.all()):
        raise ValueError(
            f"examples has rows outside the cluster, or of weight 0, such as row "
            f"{labeled.rows[~is_inside][0]}. Give rows of that cluster, by their positions in X."
        )
    positions, labels = rows.searchsorted(labeled.rows[is_inside]), labeled.labels[is_inside]
    return {labeled.names[label]: positions[labels == label] for label in np.unique(labels)}


def _fit_divider(
    divider: Any, X: Any, weights: Floats | None, examples: dict[str, Ints], name: str
) -> None:
    """Fit the divider on the rows of the cluster of this name. It must find all its parts."""
    n_rows, n_clusters = count_rows(X), getattr(pipeline_steps(divider)[-1], "n_clusters", 2)
    n_parts = n_clusters if is_integer(n_clusters) else 2
    if is_integer(n_clusters) and len(examples) > n_parts:
        raise ValueError(f"examples has {len(examples)} names. Split into that many parts or more.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")  # It is an error here.
        labels = fit_and_label(divider, X, weights, examples) if n_rows >= n_parts else []
    if len(np.setdiff1d(labels, NOISE)) < n_parts:
        raise ValueError(
            f"Cluster {name!r} has {counted(n_rows, 'row')} in X, and too few distinct rows for "
            f"{n_parts} parts. Ask for fewer parts, pass more rows, or split another cluster."
        )


# --- Refitting a node from where it stands ---


def _refit_warm(node: Node, X: Any, weights: Floats | None) -> Node:
    """The node with a copy of its model, whose clusters have moved to these rows."""
    model = deepcopy(node.model)
    *steps, clusterer = pipeline_steps(model)
    is_kmeans = isinstance(clusterer, KMeans | SklearnKMeans | MiniBatchKMeans)
    if is_kmeans:
        # Further steps could drift to another grouping, under the old names.
        centers = clusterer.cluster_centers_
        if len(np.unique(np.asarray(model.predict(X)))) < len(centers):
            # k-means would move the empty cluster's center, and give its name to other rows.
            warn_caller(
                "A k-means cluster has no row in X, so that k-means model was not refitted. To "
                "refit it, pass a table that has rows of every segment."
            )
            return node
        warm = {"n_clusters": len(centers), "init": centers, "n_init": 1, "max_iter": 1}
    elif hasattr(clusterer, "warm_start"):
        warm = {"warm_start": True}
    else:
        raise ValueError(
            f"{type(clusterer).__name__} cannot start warm, so a refit would lose the edits. Keep "
            "using predict, or fit a new model and repeat the edits on it."
        )
    own, inputs = {name: getattr(clusterer, name) for name in warm}, apply_steps(steps, X)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fit_and_label(clusterer.set_params(**warm), inputs, weights)
    clusterer.set_params(**own)
    # Under the cosine metric, or limits on size, a center may not stop part of the way.
    if is_kmeans and not any(map(vars(clusterer).get, ("_spherical", "_constrained_rows"))):
        _shrink_moves(clusterer, centers, inputs, weights)
    return replace(node, model=model)


def _shrink_moves(kmeans: Any, before: Floats, X: Any, weights: Floats | None) -> None:
    """Positive-part James–Stein shrinkage of each center's move, which removes sampling noise.

    A move m is multiplied by max(1 − v / ‖m‖², 0), where v is the variance of the cluster's mean.
    A real shift is followed almost in full, and chance alone moves few rows to another segment.
    """
    distances, k = np.asarray(kmeans.transform(X)), len(before)
    labels = distances.argmin(axis=1)
    shares = (1 if weights is None else weights) / np.bincount(labels, weights, k)[labels]
    variances = np.bincount(labels, np.square(shares * distances.min(axis=1)), k)
    moves = kmeans.cluster_centers_ - before
    lengths = squared_norms(moves.astype(float))
    noise = np.divide(variances, lengths, out=np.ones(k), where=lengths > variances)
    kmeans.cluster_centers_ -= noise[:, None] * moves
