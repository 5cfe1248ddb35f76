"""A fit by the default method: sample, screen, search, finish, label."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._core.blocks import RowBlocks, new_seed
from clustering._core.distances import squared_distances, squared_norms, tiles
from clustering._core.rows import DenseRows, Rows, sums_by_label
from clustering._core.stats import Candidates, Choice, null_threshold
from clustering._core.summaries import BoundingBox, order_by_size
from clustering._core.types import Bools, Floats, Ints, Progress
from clustering._ihsk.distributions import MARGIN, NUMBERS_TINY, TINY, Numbers, Scaling
from clustering._ihsk.mixture import (
    Mixture,
    MixtureFit,
    Problem,
    as_memberships,
    em,
    expect,
    fit_to,
)
from clustering._ihsk.model import FitResult, MixtureModel, final_verdict, normalize_importances
from clustering._ihsk.sample import Sample, Steering
from clustering._ihsk.screening import SEARCH_COLUMNS, Screen, Verdict, rounded, screen
from clustering._ihsk.search import (
    FINAL_STEPS,
    TOLERANCE,
    IHSKSettings,
    SearchTable,
    Solution,
    choose,
    most_dispensable,
    solve,
)
from clustering._kmeans.init import kmeans_plusplus, lloyd_steps


def ihsk(
    rows: RowBlocks,
    n_levels: Ints,
    steering: Steering,
    candidates: Candidates,
    settings: IHSKSettings,
    rng: Generator,
    progress: Progress,
) -> FitResult:
    """Find the number of clusters, the clusters, and their columns.

    `n_levels` is 0 for a column of numbers, and for a category the number of its levels.
    """
    # 1. Sample the rows.
    sample = Sample.of(rows, n_levels, steering, rng)

    # 2. Screen the columns.
    screened = screen(sample.values[len(sample.held) :, sample.columns], n_levels[sample.columns])

    # 3. Run the harmony search (`method.solve`), unless there is a model to start from.
    if steering.previous is None:
        start = search_for_start(sample, screened, candidates, settings, rng, progress)
    else:
        start = warm_start(sample, steering.previous)
    k = start.choice.best
    verdict = (
        Verdict.CLUSTERS if sample.are_few_points else final_verdict(sample.positions, screened, k)
    )

    # 4. Finish them on the whole sample, and offer a cluster to a group that it has missed.
    clusters = finish(sample, start, settings, rng, progress)
    model = clusters.model(screened.restates)
    if k > 1 and settings.mahalanobis and not start.n_fixed:
        may_add = candidates.allow(k + 1) and verdict is Verdict.CLUSTERS
        if better := with_far_group(rows, clusters, model, may_add, settings.max_iter):
            clusters, model, verdict = better, better.model(screened.restates), Verdict.CLUSTERS

    # 5. Label all rows.
    labeled = label_all(rows, model, sample.values, start.n_fixed)

    support = sample.in_callers_columns(clusters.support(screened.restates)) | steering.is_named
    originals = sample.columns[screened.restates]
    return FitResult(
        model=labeled.model,
        centers=np.where(n_levels == 0, labeled.centers, np.nan),
        labels=labeled.labels,
        support=support,
        importances=normalize_importances(sample.in_callers_columns(clusters.relevance()), support),
        choice=start.choice,
        verdict=verdict,
        restates=dict(zip(sample.columns.tolist(), originals.tolist(), strict=True)),
        doubtful=steering.unsettled(sample.columns[screened.doubtful]),
        shares=labeled.shares,
        fitness=start.fitness,
        history=start.history,
        n_iter=clusters.fit.n_iter,
        converged=clusters.fit.converged,
    )


# --- Where the finish starts from: the best harmony, the examples, or the model of an earlier fit.


# The search sees this many rows, or this many for each cluster if that is more.
SEARCH_ROWS, ROWS_PER_CLUSTER = 1_000, 20
# A column that restates another still counts if, in this share of the rows, it alone has a value.
FILLED_SHARE = 0.05


@dataclass(frozen=True)
class Start:
    """The number of clusters, and a first guess at them."""

    choice: Choice
    # The columns that the finish may select, and those that it must.
    allowed: Bools
    required: Bools
    # The first clusters have names, and so keep their numbers.
    n_fixed: int
    # None if no harmony can fill so many clusters.
    clusters: Clusters | None = None
    # Whether they are those of an earlier fit, brought up to date.
    is_warm: bool = False
    fitness: float = 0.0
    history: Floats = field(default_factory=lambda: np.zeros(1))


def search_for_start(
    sample: Sample,
    screened: Screen,
    candidates: Candidates,
    settings: IHSKSettings,
    rng: Generator,
    progress: Progress,
) -> Start:
    """Choose the number of clusters, and search for them."""
    is_original = screened.restates == np.arange(len(sample.columns))
    is_gap = np.isnan(sample.positions)
    fills_gaps = (is_gap[:, screened.restates] & ~is_gap).mean(axis=0) > FILLED_SHARE
    allowed = is_original | fills_gaps | (settings.selectivity == 0)
    unsolved = Start(Choice(candidates.counts[0], {}), allowed, sample.is_named, sample.n_names)
    searched = columns_to_search(sample, screened)
    if not searched.any():
        if sample.n_names:
            raise ValueError("No column of X varies, so nothing tells the examples apart.")
        return unsolved
    if sample.are_few_points and candidates.allow(sample.n_rows) and not sample.n_names:
        return replace(unsolved, choice=Choice(sample.n_rows, {}))

    thinned = sample.thinned(search_rows(candidates.counts[-1]))
    table, seed = SearchTable.of(thinned.problem(searched)), new_seed(rng)

    def solved(k: int, settings: IHSKSettings) -> Solution | None:
        if k == sample.n_names:
            fit = from_examples(table.problem)
            return Solution(fit, np.array([fit.score]))
        if not 1 < k < sample.n_rows:
            return None
        # Each count has its own random stream, so it is solved alike in any company.
        return solve(table, k, settings, np.random.default_rng([seed, k]), progress)

    choice = choose(solved, candidates, settings, table.problem)
    solution = solved(choice.best, settings)
    if solution is None and sample.n_names:
        solution = solved(sample.n_names, settings)
    if solution is None:
        return replace(unsolved, choice=choice)
    whole = table.problem if thinned.n_rows == sample.n_rows else sample.problem(searched)
    return replace(
        unsolved,
        choice=choice,
        clusters=Clusters(sample, searched, expect(whole, solution.fit.mixture)),
        fitness=max(solution.fit.score, 0.0),
        history=solution.history.clip(0),
    )


def warm_start(sample: Sample, previous: MixtureModel) -> Start:
    """Label the rows with the earlier model, and move each cluster to its rows.

    That is one step of EM. More would drift to another grouping, under the old names. The columns
    stay, unless they no longer vary.
    """
    assert previous.view.columns is not None
    memberships = previous.probabilities(DenseRows(sample.values)).T
    selected = np.isin(sample.columns, previous.view.columns) | sample.is_named
    fit = replace(fit_to(sample.problem(selected), memberships), converged=True)
    k, clusters = len(memberships), Clusters(sample, selected, fit)
    return Start(Choice(k, {}), selected, selected, k, clusters, is_warm=True)


def search_rows(k: int) -> int:
    """The number of rows that a search for k clusters sees."""
    return max(SEARCH_ROWS, ROWS_PER_CLUSTER * k)


# --- Which of a table's groupings the caller means, going by column weights and by examples.


# Examples are tried on this many of the strongest sets of dependent columns, in this many rows.
MAX_SETS, TRIAL_ROWS = 6, 500


def columns_to_search(sample: Sample, screened: Screen) -> Bools:
    """The screen's columns, unless the caller means another grouping than the strongest.

    Left in, the columns of a strong grouping would outvote both weights and examples.
    """
    places = np.arange(len(sample.columns))

    def with_named(columns: Ints) -> Bools:
        return np.isin(places, columns) | sample.is_named

    sets = [*screened.groups, *screened.clouds]
    is_stressed = sample.column_weights > 1
    if is_stressed.any():
        akin = [members for members in sets if is_stressed[members].any()]
        return with_named(np.concatenate([places[is_stressed], *akin]))
    if sample.n_names < 2 or not sets:
        return with_named(screened.columns)

    all_but_strongest = np.setdiff1d(places[screened.restates == places], sets[0])
    # The numbers' correlation can take another grouping out of them. Categories lack that.
    numbers = screened.columns[sample.n_levels[screened.columns] == 0]
    rivals = [screened.columns, *sets[:MAX_SETS], all_but_strongest, numbers]
    masks = [with_named(columns[:SEARCH_COLUMNS]) for columns in rivals if len(columns)]
    thinned = sample.thinned(TRIAL_ROWS)
    return max(masks, key=lambda mask: _n_borne_out(thinned.problem(mask)))


def from_examples(problem: Problem) -> MixtureFit:
    """EM, from clusters that have nothing but their examples."""
    nobody_else = np.zeros((problem.held.max() + 1, len(problem.weights)))
    return em(problem, fit_to(problem, nobody_else), FINAL_STEPS, TOLERANCE)


def _n_borne_out(problem: Problem) -> int:
    """The examples that stay in their clusters when those are fitted to the other rows alone."""
    n_examples, guided = len(problem.held), from_examples(problem)
    weights = np.append(np.zeros(n_examples), problem.weights[n_examples:])
    others = replace(problem, held=problem.held[:0], weights=weights)
    free = fit_to(others, guided.memberships)
    return int(np.count_nonzero(free.labels[:n_examples] == problem.held))


# --- From the start to the clusters: select among all columns, and run EM on the whole sample.


# EM has converged when a step gains less than this for each row.
FINISH_TOLERANCE = 3e-4
# Columns are selected this many times at most, with a run of EM after each.
MAX_SELECTIONS = 3


def finish(
    sample: Sample, start: Start, settings: IHSKSettings, rng: Generator, progress: Progress
) -> Clusters:
    """Run EM. k-means has the last word if it was asked for, or if EM cannot keep k clusters."""
    k, clusters = start.choice.best, start.clusters
    if clusters is None:
        selected = start.allowed | start.required
        return by_kmeans(sample, selected, None, False, k, settings.max_iter, rng)

    memberships = clusters.fit.memberships
    if not start.is_warm:
        clusters = _select_and_fit(clusters, start, settings, progress)
    has_lost_a_cluster = clusters.fit.has_merged_clusters and not start.n_fixed
    if settings.mahalanobis and not has_lost_a_cluster:
        return clusters
    is_only_start, k = start.n_fixed > 0, len(memberships)
    return by_kmeans(
        sample, clusters.selected, memberships, is_only_start, k, settings.max_iter, rng
    )


def _select_and_fit(
    clusters: Clusters, start: Start, settings: IHSKSettings, progress: Progress
) -> Clusters:
    """Select columns and run EM, in turn, until the selection stands."""
    for turn in range(MAX_SELECTIONS):
        relevant = select(clusters.relevance(), start.allowed, settings.selectivity)
        selected = relevant | start.required
        if turn and np.array_equal(selected, clusters.selected):
            break
        problem = clusters.sample.problem(selected)
        first = fit_to(problem, clusters.fit.memberships)
        fit = em(problem, first, settings.max_iter, FINISH_TOLERANCE, progress)
        clusters = Clusters(clusters.sample, selected, fit)
    return clusters


def select(relevance: Floats, allowed: Bools, selectivity: float) -> Bools:
    """The best of the allowed columns, and those whose relevance holds up beside its.

    Relevance is a squared correlation, so `selectivity` is squared too.
    """
    if selectivity == 0 or not allowed.any():
        return allowed
    best = relevance[allowed].max()
    return allowed & (relevance >= min(selectivity**2 * best, best))


# --- The finish by k-means: spherical clusters of equal shares, in columns that have a range of 1.
#
# `metric="euclidean"` asks for it. It also steps in where a mixture cannot keep k clusters apart,
# as when they are slices of one cloud.


# A change of level is a distance of 1, as a number's range is.
LEVEL_SCALE = 0.5**0.5
# Besides any memberships, k-means starts from this many seedings.
N_SEEDINGS = 5


def by_kmeans(
    sample: Sample,
    selected: Bools,
    memberships: Floats | None,
    is_only_start: bool,
    k: int,
    max_iter: int,
    rng: Generator,
) -> Clusters:
    """Run k-means from several starts, and keep the best."""
    problem, weights = _at_a_range_of_1(sample, selected), sample.weights
    labels: Ints = np.zeros(len(weights), np.intp)
    if selected.any():
        points = problem.whole.points(problem.cells, LEVEL_SCALE)
        starts: list[Floats] = []
        if memberships is not None:
            starts.append(memberships * weights @ points / (memberships @ weights + TINY)[:, None])
        if not (starts and is_only_start):
            k = min(k, sample.n_rows)
            starts += [
                points[kmeans_plusplus(points, weights, k, rng, None)] for _ in range(N_SEEDINGS)
            ]
        ends = [lloyd_steps(points, weights, centers, max_iter) for centers in starts]
        inertias = [weights @ squared_norms(points - centers[own]) for centers, own in ends]
        _, labels = ends[np.argmin(inertias)]

    if not is_only_start:
        _, labels = np.unique(labels, return_inverse=True)
        k = labels.max() + 1
    mixture = _made_spherical(fit_to(problem, as_memberships(labels, k)).mixture)
    return Clusters(sample, selected, replace(expect(problem, mixture), converged=True))


def _at_a_range_of_1(sample: Sample, selected: Bools) -> Problem:
    """No digit is rounded, no tail drawn in, and a heap or a yes-or-no stays a number."""
    positions, weights = sample.view_of(selected).of(sample.values), sample.weights
    n_levels = (sample.n_levels * sample.is_category)[selected]
    no_heaps = np.full(len(n_levels), np.nan)
    scaling = partial(Scaling.centered, positions, weights)
    unfitted = Mixture.of_columns(n_levels, no_heaps, sample.column_weights[selected], scaling)
    return Problem.of(unfitted, positions, weights, held=sample.held[:0])


def _made_spherical(mixture: Mixture) -> Mixture:
    """Equal shares, and one variance for all numbers."""
    variances = [part.variances.mean() for part in mixture.parts if isinstance(part, Numbers)]
    parts = (
        part.gaussian(float(np.mean(variances))) if isinstance(part, Numbers) else part
        for part in mixture.parts
    )
    return Mixture(np.full(len(mixture.shares), 1 / len(mixture.shares)), tuple(parts))


# --- The finished clusters of a sample, and the model that they make.


# Shares are made to differ by this much, so that no row is tied between two clusters.
TIE_BREAK = 1e-9


@dataclass(frozen=True)
class Clusters:
    """A fit to the sample in its selected columns. `restates` is always the screen's."""

    sample: Sample
    selected: Bools
    fit: MixtureFit

    def support(self, restates: Ints) -> Bools:
        """A column that restates a selected one is selected too, though it is not counted twice."""
        return self.selected | self.selected[restates]

    def relevance(self) -> Floats:
        """That of every column, selected or not.

        Examples may mean a grouping that no column shows alone, so there a selected number also
        counts for what it adds to the others.
        """
        sample, mixture = self.sample, self.fit.mixture
        relevance = sample.relevance(self.fit.memberships)
        if not sample.n_names:
            return relevance
        chance = null_threshold(len(mixture.shares) - 1, sample.fit_weights.sum(), len(relevance))
        for part in mixture.parts:
            if isinstance(part, Numbers):
                columns = np.flatnonzero(self.selected)[part.columns]
                beside_others = part.relevance_beside_others(mixture.shares) - chance
                relevance[columns] = np.maximum(relevance[columns], beside_others)
        return relevance

    def model(self, restates: Ints) -> MixtureModel:
        """All that it takes to judge the caller's rows. It knows no category but the selected."""
        sample, mixture = self.sample, self.fit.mixture
        shares = mixture.shares * (1 - TIE_BREAK * np.arange(len(mixture.shares)))
        others = ~self.selected & ~sample.is_category
        return MixtureModel(
            view=sample.view_of(self.selected),
            clusters=replace(mixture, shares=shares),
            blank_shares=shares,
            other_view=sample.view_of(others),
            others=sample.problem(others).whole,
            selection=sample.view_of(self.support(restates) & ~sample.is_category, MARGIN),
        )


# --- A small, far cluster, of which the sample has too few rows for the search or the screen to
# see.
#
# The rows that the clusters explain worst are fetched from the whole table. If some of them are a
# tight group, it is offered a cluster. Scattered wild rows are no such group.


# A stranger has a strangeness over this. The strangest are fetched, up to this many.
STRANGE, MAX_STRANGERS = 4.0, 1_000
# A group has at least this many different rows.
MIN_ROWS = 10
# It stands out in the columns in which its mean is this many standard deviations from the table's.
STANDS_OUT = 3.0


def with_far_group(
    rows: RowBlocks, clusters: Clusters, model: MixtureModel, may_add: bool, max_iter: int
) -> Clusters | None:
    """The clusters with a far group among them, if there is one and that scores better.

    The group gets one more cluster if it `may_add` one, or else the one that can best be spared.
    """
    table = _strangest(np.vstack(rows.map_reduce(_strangers, model)))
    if len(table) < MIN_ROWS:
        return None
    sample, is_ordinary = _with_strangers(clusters.sample, table, model)
    numbers = _numbers(sample)
    in_group = _tight_group(numbers, is_ordinary)
    if not in_group.any():
        return None

    before = model.probabilities(DenseRows(sample.values)).T
    evidence, new = np.log(before + NUMBERS_TINY), len(before)
    if not may_add:
        new = most_dispensable(evidence, sample.weights * ~in_group)[0]
        evidence[new] = -np.inf
    after = as_memberships(np.where(in_group, new, evidence.argmax(axis=0)), len(before) + may_add)

    selected = clusters.selected | (np.abs(numbers[in_group].mean(axis=0)) > STANDS_OUT)
    problem = sample.problem(selected)
    without, with_it = (
        em(problem, fit_to(problem, m), max_iter, FINISH_TOLERANCE) for m in (before, after)
    )
    is_better = with_it.fills_all and with_it.score > without.score
    return Clusters(sample, selected, with_it) if is_better else None


def _with_strangers(sample: Sample, table: Floats, model: MixtureModel) -> tuple[Sample, Bools]:
    """The sample with the strangers in place of those that it had, and its ordinary rows."""
    strangeness, weights, strangers = table[:, 0], table[:, 1], table[:, 2:]
    own_strangeness = model.outlier_score(DenseRows(sample.values))
    is_kept = own_strangeness < strangeness.min() * (1 - NUMBERS_TINY)
    wider = replace(
        sample,
        values=np.vstack([sample.values[is_kept], strangers]),
        positions=np.vstack([sample.positions[is_kept], rounded(sample.view.of(strangers))]),
        weights=np.append(sample.weights[is_kept], weights / sample.weight_unit),
    )
    return wider, np.append(own_strangeness[is_kept] < STRANGE, np.zeros(len(strangers), bool))


def _strangers(block: Rows, model: MixtureModel) -> list[Floats]:
    """A line for each: its strangeness, its weight, and its values."""
    strangeness, weights = model.outlier_score(block), block.weights_of()
    found = np.flatnonzero((strangeness > STRANGE) & (weights > 0))
    found = found[np.argsort(-strangeness[found])[:MAX_STRANGERS]]
    return [np.column_stack([strangeness[found], weights[found], block.read(found)])]


def _strangest(table: Floats) -> Floats:
    return table[np.argsort(-table[:, 0])[:MAX_STRANGERS]]


def _numbers(sample: Sample) -> Floats:
    """Every column in standard deviations, with 0 for a gap or a category."""
    numbers = np.zeros(sample.positions.shape)
    for part in sample.unfitted.parts:
        if isinstance(part, Numbers):
            numbers[:, part.columns] = part.scaling.unbounded_numbers(sample.positions)
    return np.nan_to_num(numbers)


def _tight_group(numbers: Floats, is_ordinary: Bools) -> Bools:
    """The most rows that are close to one stranger, if no ordinary row is.

    Close is as close as two rows of the table are on average.
    """
    reach = 2 * np.count_nonzero(numbers.any(axis=0))
    strangers = np.unique(numbers[~is_ordinary], axis=0)
    n_close = (squared_distances(strangers, strangers) < reach).sum(axis=1)
    is_apart = (squared_distances(strangers, numbers[is_ordinary]) < reach).sum(axis=1) == 0
    center = np.argmax(n_close * is_apart)
    if not is_apart[center] or n_close[center] < MIN_ROWS:
        return np.zeros(len(numbers), bool)
    return squared_distances(strangers[[center]], numbers)[0] < reach


# --- The pass over all rows: label them, and take each cluster's size and means.


class Labeled(NamedTuple):
    """The model with its final numbers, and what it makes of all rows."""

    model: MixtureModel
    # The mean of each cluster's known values, or NaN.
    centers: Floats
    shares: Floats
    # None if they are not at hand.
    labels: Ints | None


def label_all(rows: RowBlocks, model: MixtureModel, some_rows: Floats, n_fixed: int) -> Labeled:
    """Number the clusters by size, and drop the empty ones. The first `n_fixed` stay put."""
    anchor = np.nan_to_num(BoundingBox.around_observed(some_rows).anchor, posinf=0, neginf=0)
    k = len(model.clusters.shares)
    labels, totals = rows.map_reduce_with_state(_label_and_sum, model, anchor)
    sizes, (sums, counts) = totals[:k, 0], np.split(totals[:, 1:], 2, axis=1)

    free = n_fixed + order_by_size(sizes[n_fixed:], -model.clusters.shares[n_fixed:, None])
    n_filled = max(np.count_nonzero(sizes[free]), n_fixed == 0)
    order = np.append(np.arange(n_fixed), free[:n_filled])
    model = model.numbered(order, sizes)

    # Blank rows follow the largest cluster, and so could not help to choose it.
    largest = order[model.blank_shares.argmax()]
    sums[largest] += sums[k]
    counts[largest] += counts[k]
    centers = anchor + sums[order] / np.where(counts[order] > 0, counts[order], np.nan)
    shares = sizes[order] / (sizes.sum() or 1)

    if len(order) < k:  # A row of weight 0 may have lost its cluster.
        return Labeled(model, centers, shares, None)
    new_numbers = np.append(order.argsort(), model.blank_shares.argmax())
    labels = rows.map_concat_eagerly(lambda _, own: new_numbers.take(own), labels, dtype=np.intp)
    return Labeled(model, centers, shares, labels)


def _label_and_sum(block: Rows, model: MixtureModel, anchor: Floats) -> tuple[Ints, Floats]:
    """The labels, with k for a blank row; and for each: its weight, sums, and known weights."""
    k, d, weights = len(model.clusters.shares), block.n_columns, block.weights_of()
    labels, is_blank = model.label_and_find_blanks(block)
    labels[is_blank] = k
    sizes, sums, known = np.bincount(labels, weights, k + 1)[:, None], *np.zeros((2, k + 1, d))
    for tile in tiles(len(block), 4 * d):
        offsets = block.read(tile) - anchor
        is_gap = np.isnan(offsets)
        offsets[is_gap] = 0
        sums += sums_by_label(offsets, labels[tile], k + 1, weights[tile])
        known += sums_by_label(1.0 - is_gap, labels[tile], k + 1, weights[tile])
    return labels, np.hstack([sizes, sums, known])
