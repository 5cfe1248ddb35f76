"""IHSK's default method: a harmony search over mixture models, with selection of columns.

It keeps the search of Cobos, León and Mendoza (2010), and reads a harmony as a mixture model, which
is that paper's own future work. The values on the way are:

    Steering          the caller's column weights, examples and earlier model     (`sample`)
    TrainingSample    the rows to learn from, scaled and in a canonical order     (`sample`)
    SampleFit         a mixture that EM has fitted to them, in selected columns   (below)
    MixtureModel      that mixture, able to judge any row of the table            (`model`)

Columns are numbered in three ways:

- *Table columns* are the schema's encoded columns. `rows`, `Steering`, `TrainingSample.values` and
  `FitResult` use them, and a `MixtureModel` takes rows in them.
- *Sample columns* are those that may form clusters, in a canonical order. Sample column f is table
  column `sample.columns[f]`. `X_scaled`, the screen, the relevances and every mask use them.
- *A mixture's columns* are the sample columns under its mask, counted from 0. Only the `columns` of
  its parts use them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_distances, squared_norms, tiles
from clustering._core.model import Projection
from clustering._core.rows import DenseRows, Rows
from clustering._core.stats import TINY, Choice, null_threshold, weighted_moments
from clustering._core.summaries import BoundingBox, observed_sums, order_by_size
from clustering._core.types import Bools, Floats, Frozen, Ints
from clustering._ihsk.distributions import EPSILON, MARGIN, STRONG_SHRINKAGE, Standardizer
from clustering._ihsk.mixture import (
    EMProblem,
    Mixture,
    MixtureFit,
    e_step,
    em,
    initialize,
    m_step,
    one_hot,
)
from clustering._ihsk.model import FitResult, MixtureModel, final_verdict
from clustering._ihsk.model_selection import select_model, shows_clusters
from clustering._ihsk.sample import SHARED_END_ROWS, Steering, TrainingSample, draw_sample
from clustering._ihsk.screening import MAX_SEARCH_COLUMNS, ScreenResult, Verdict, screen
from clustering._ihsk.search import (
    LEVEL_SCALE,
    IHSKSettings,
    SearchResult,
    fit_to_examples,
    most_dispensable,
)
from clustering._kmeans.init import kmeans_plusplus, lloyd_steps

# The mixing weights are made to differ by this share, so that no row is tied between two clusters.
TIE_BREAK = 1e-9


def robust_ihsk(
    rows: RowBlocks, n_levels: Ints, steering: Steering, settings: IHSKSettings
) -> FitResult | NotUpdated:
    """Find the number of clusters, the clusters, and their columns.

    `n_levels` is 0 for a numeric column, and for a category the number of its levels.
    """
    # 1. Sample the rows. If a selected column is degenerate, a warm start does not trust them.
    sample = draw_sample(rows, n_levels, steering, settings.rng)
    previous, degenerate = steering.previous, degenerate_columns(sample)
    if previous and len(lost := np.intersect1d(degenerate, previous.selected)):
        return NotUpdated(lost, has_new_steering(sample, previous))

    # 2. Screen the columns, for those that depend on each other and those that are redundant.
    n_examples = len(steering.example_rows)
    screened = screen(sample.values[n_examples:, sample.columns], n_levels[sample.columns])
    if screened.verdict is not Verdict.CLUSTERS:
        # People segment surveys that have no natural groups, and need the same segments each time.
        # Many cuts of such a table are about equally good, so the seed is fixed.
        settings = replace(settings, rng=np.random.default_rng(0))

    # 3. Search those columns for the best mixture, and finish it by EM, selecting among all.
    #    A warm start only brings its model up to date.
    if previous is None:
        found = search_with_lone_modes(sample, screened, settings)
        clusters = finish(sample, screened, found, settings)
        model = clusters.to_model(screened)
    else:
        found = SearchResult(Choice(steering.n_fixed, {}))
        clusters, model = warm_start(sample, screened, previous, settings)

    # The fitted clusters may show structure that the screen has missed.
    k = found.choice.best
    verdict = final_verdict(sample.X_scaled, screened, k)
    is_settled = verdict is Verdict.CLUSTERS or sample.are_few_points
    if is_settled or shows_clusters(sample, clusters.selected, clusters.fit):
        verdict = Verdict.CLUSTERS

    # 4. Offer a cluster to a small, far group that the sample has missed.
    if k > 1 and settings.mahalanobis and not steering.n_fixed:
        may_add = settings.candidates.allow(k + 1) and verdict is Verdict.CLUSTERS
        if better := add_far_group(rows, clusters, model, may_add, settings.max_iter):
            clusters, model, verdict = better, better.to_model(screened), Verdict.CLUSTERS

    # 5. Label all rows, and report in table columns.
    model = replace(model, constants=constant_numbers(sample, n_levels, degenerate))
    model, labels, centers, shares = label_all(rows, model, sample.values, steering.n_fixed)
    support, relevance = steering.is_required.copy(), np.zeros(rows.n_columns)
    support[sample.columns] |= clusters.support(screened)
    support[model.selected] = True
    relevance[sample.columns] = clusters.relevance()
    sources = sample.columns[screened.redundant_with]
    return FitResult(
        model=model,
        centers=np.where(n_levels == 0, centers, np.nan),
        labels=labels,
        support=support,
        relevance=relevance,
        search=found,
        verdict=verdict,
        redundant_with=dict(zip(sample.columns.tolist(), sources.tolist(), strict=True)),
        ambiguous=steering.undecided(sample.columns[screened.ambiguous]),
        shares=shares,
        n_iter=clusters.fit.n_iter,
        converged=clusters.fit.converged,
    )


class SampleFit(Frozen):
    """A mixture that is fitted to the sample in the `selected` columns.

    Only those affect a label. The `support` that the caller sees adds the columns redundant with
    them.
    """

    sample: TrainingSample
    selected: Bools
    fit: MixtureFit

    def support(self, screened: ScreenResult) -> Bools:
        """The selected columns and those redundant with them, which the mixture does not count.

        So a redundant column cannot stand in for its source where a later row lacks that.
        """
        return self.selected | self.selected[screened.redundant_with]

    def relevance(self) -> Floats:
        """How well each sample column separates the clusters beyond chance, selected or not.

        Examples, or a flexible covariance, may find a grouping that no column shows alone. Then a
        selected number also counts for what it adds to the others.
        """
        sample, mixture = self.sample, self.fit.mixture
        relevance = sample.relevance(self.fit.responsibilities)
        if sample.steering.n_names or mixture.is_flexible:
            chance = null_threshold(mixture.n_clusters - 1, sample.em_weights.sum(), len(relevance))
            for part in mixture.numeric:
                columns = np.flatnonzero(self.selected)[part.columns]
                given_others = part.partial_relevance(mixture.mixing_weights) - chance
                relevance[columns] = np.maximum(relevance[columns], given_others)
        return relevance

    def to_model(self, screened: ScreenResult) -> MixtureModel:
        """The model of the table's rows. It lacks unselected categories and degenerate columns."""
        sample, mixture = self.sample, self.fit.mixture
        mixing_weights = mixture.mixing_weights * (1 - TIE_BREAK * np.arange(mixture.n_clusters))
        numbers = ~sample.is_category & ~np.isin(sample.columns, degenerate_columns(sample))
        background = numbers & ~self.selected
        return MixtureModel(
            projection=sample.projection(self.selected),
            mixture=replace(mixture, mixing_weights=mixing_weights),
            blank_probs=mixing_weights,
            background_projection=sample.projection(background),
            background=sample.problem(background).one_cluster,
            inertia_projection=sample.projection(numbers & self.support(screened), MARGIN),
        )


# --- The columns to search ---

# Resource limits: examples are tried on this many sets of dependent columns, in this many rows.
MAX_TRIAL_SETS, TRIAL_ROWS = 6, 500
# A lone column counts if it costs the other columns at most this mean log-likelihood. A heuristic:
# to merge two of three clusters costs 0.3 or more, and a needless split gains about 0.02.
MAX_LONE_COLUMN_COST = 0.1


def search_with_lone_modes(
    sample: TrainingSample, screened: ScreenResult, settings: IHSKSettings
) -> SearchResult:
    """Search with the multimodal columns that depend on no other, or else without them.

    Such a column cuts every other cluster again. If k leaves no room for that, its far modes would
    take the place of clusters that several columns agree on, so it is left out.
    """
    searched = columns_to_search(sample, screened)
    found, others = select_model(sample, searched, settings), searched.copy()
    for members in screened.clustered_sets:
        others[members] &= len(members) > 1 or sample.is_required[members]
    has_dependent_set = any(others[members].sum() > 1 for members in screened.clustered_sets)
    if found.best is None or not has_dependent_set or np.array_equal(others, searched):
        return found
    without, problem = select_model(sample, others, settings), sample.problem(others)
    if without.best is None:
        return found
    with_lone = initialize(problem, found.best.responsibilities).log_likelihood
    cost = initialize(problem, without.best.responsibilities).log_likelihood - with_lone
    return found if cost <= MAX_LONE_COLUMN_COST else without


def columns_to_search(sample: TrainingSample, screened: ScreenResult) -> Bools:
    """The screen's columns, unless the caller means another grouping than the strongest.

    If they were left in, the columns of a strong grouping would outvote both weights and examples.
    A weight over 1 chooses the sets of dependent columns that its column is in. Examples choose,
    among a few masks, the one under which most of them are classified rightly.
    """
    everything = np.arange(len(sample.columns))

    def as_mask(columns: Ints) -> Bools:
        return np.isin(everything, columns) | sample.is_required

    sets = [*screened.clustered_sets, *screened.copula_sets]
    is_heavy = sample.column_weights > 1
    if is_heavy.any():
        related = [members for members in sets if is_heavy[members].any()]
        return as_mask(np.concatenate([everything[is_heavy], *related]))
    if sample.steering.n_names < 2 or not sets:
        return as_mask(screened.columns)

    all_but_strongest = np.setdiff1d(everything[screened.redundant_with == everything], sets[0])
    # Among numbers, the shared correlation can absorb an unwanted grouping. Categories have none.
    numbers = screened.columns[sample.n_levels[screened.columns] == 0]
    rivals = [screened.columns, *sets[:MAX_TRIAL_SETS], all_but_strongest, numbers]
    masks = [as_mask(columns[:MAX_SEARCH_COLUMNS]) for columns in rivals if len(columns)]
    subsample = sample.subsample(TRIAL_ROWS)
    return max(masks, key=lambda mask: _count_confirmed_examples(subsample, mask))


def _count_confirmed_examples(sample: TrainingSample, mask: Bools) -> int:
    """How many examples keep their labels when their clusters are refitted to the other rows."""
    problem = sample.problem(mask)
    guided, n_examples = fit_to_examples(problem, sample.steering.n_names), len(problem.labeled)
    weights = np.append(np.zeros(n_examples), problem.weights[n_examples:])
    held_out = replace(problem, labeled=problem.labeled[:0], weights=weights)
    labels = initialize(held_out, guided.responsibilities).labels
    return int(np.count_nonzero(labels[:n_examples] == problem.labeled))


# --- The finish: EM on the whole sample ---

# The constants of this section are heuristics.
# EM has converged once a step gains no more than this in mean log-likelihood.
EM_TOLERANCE = 3e-4
# Columns are selected at most this many times, with a run of EM after each.
MAX_SELECTIONS = 3
# A redundant column is left out of the mixture, so that its evidence counts once. But it may enter
# if, in over this share of the rows, it is observed and its source is missing. It then counts twice
# in the rows that have both.
MIN_FILLED_SHARE = 0.05


def finish(
    sample: TrainingSample, screened: ScreenResult, found: SearchResult, settings: IHSKSettings
) -> SampleFit:
    """From the best harmony, select columns and run EM in turn, until the selection is stable.

    Any column may be selected, whether it was searched or not. k-means makes the final partition
    if the metric is Euclidean, if no mixture keeps k clusters apart, or if the table is one
    unimodal group in which the mixture neither beats one cluster nor has separated ones.
    """
    k, searched, kept = found.choice.best, found.searched, sample.is_required.copy()
    is_missing, sources = np.isnan(sample.X_scaled), screened.redundant_with
    fills_in = (is_missing[:, sources] & ~is_missing).mean(axis=0) > MIN_FILLED_SHARE
    allowed = (sources == np.arange(len(sources))) | fills_in | (settings.selectivity == 0)
    if found.best is None:
        return finish_by_kmeans(sample, allowed | kept, k, None, settings)

    is_continuum = screened.verdict is Verdict.GAUSSIAN_COPULA and found.is_flat
    if is_continuum and settings.mahalanobis and not sample.steering.n_names:
        slices = cut_into_slices(sample, searched, k, settings)
        selected = kept | select_columns(sample.relevance(slices), allowed, settings.selectivity)
        return SampleFit(sample, selected, initialize(sample.problem(selected), slices))

    # Under a flexible covariance, a number with equal means in all clusters may separate them too.
    if is_flexible := found.best.mixture.is_flexible:
        for members in screened.clustered_sets + screened.copula_sets:
            kept[members] |= searched[members] & (sample.n_levels[members] == 0)

    clusters = SampleFit(sample, searched, found.best)
    for turn in range(MAX_SELECTIONS):
        selected = kept | select_columns(clusters.relevance(), allowed, settings.selectivity)
        if turn and np.array_equal(selected, clusters.selected):
            break
        problem = sample.problem(selected, is_flexible)
        start = initialize(problem, clusters.fit.responsibilities)
        fit = em(problem, start, settings.max_iter, EM_TOLERANCE, settings.progress)
        clusters = SampleFit(sample, selected, fit)

    # A cluster has merged into others if its hard count is at most half its summed responsibility.
    has_merged = (2 * fit.sizes <= fit.responsibilities.sum(axis=1)).any()
    if settings.mahalanobis and (sample.steering.n_fixed or not has_merged):
        return clusters
    guess = found.best.responsibilities
    return finish_by_kmeans(sample, selected, len(guess), guess, settings)


def select_columns(relevance: Floats, allowed: Bools, selectivity: float) -> Bools:
    """The best allowed column, and those with at least `selectivity`² times its relevance.

    Relevance is a squared correlation, so `selectivity` is squared too.
    """
    if selectivity == 0 or not allowed.any():
        return allowed
    best = relevance[allowed].max()
    return allowed & (relevance >= min(selectivity**2 * best, best))  # `best` may be negative.


# --- The warm start ---

# Two heuristics. A column is learned anew from this many values for each cluster, or from half the
# rows. The earlier parameters stay unless the p-value of the change is below this.
MIN_REFIT_ROWS, CHANGE_SIGNIFICANCE = 10, 0.01


class NotUpdated(NamedTuple):
    """The result of a warm start that must leave its model as it was."""

    # The selected table columns that are degenerate.
    columns: Ints
    has_new_steering: bool


def degenerate_columns(sample: TrainingSample) -> Ints:
    """The table columns that an earlier model knows, and that are constant or all but empty now."""
    previous, weights = sample.steering.previous, sample.steering.column_weights
    if previous is None:
        return sample.columns[:0]
    known = np.r_[previous.selected, previous.background_projection.columns]
    n_observed = np.count_nonzero(~np.isnan(sample.X_scaled), axis=0)
    is_enough = n_observed >= min(MIN_REFIT_ROWS * sample.steering.n_fixed, sample.n_rows / 2)
    return np.setdiff1d(known[weights[known] > 0], sample.columns[is_enough])


def has_new_steering(sample: TrainingSample, previous: MixtureModel) -> bool:
    """Whether the caller gives examples, or asks for other columns or weights than the model's."""
    columns = np.union1d(previous.selected, sample.columns[sample.is_required])
    asked = {j: sample.steering.column_weights[j] for j in columns}
    return sample.steering.n_names > 0 or asked != previous.column_weights


def warm_start(
    sample: TrainingSample, screened: ScreenResult, previous: MixtureModel, settings: IHSKSettings
) -> tuple[SampleFit, MixtureModel]:
    """Label the rows with the earlier model, and move each cluster to its rows.

    That is one step of EM, in the same columns. More steps would drift to another grouping, under
    the old names. An unselected number that is degenerate keeps its earlier distribution.
    """
    guess = previous.probabilities(DenseRows(sample.values)).T
    mask = np.isin(sample.columns, previous.selected) | sample.is_required
    problem = sample.problem(mask, previous.mixture.is_flexible)
    fit = initialize(problem, guess)
    # The first M step had no scale weights yet, so outliers pulled at it. It is made again.
    fit = e_step(problem, m_step(problem, fit.mixture, guess, fit.scale_weights))
    clusters = SampleFit(sample, mask, fit)
    if not settings.mahalanobis:
        clusters = finish_by_kmeans(sample, mask, len(guess), fit.responsibilities, settings)
    model = clusters.to_model(screened).with_background_of(previous, degenerate_columns(sample))
    if settings.mahalanobis and differs_by_chance(model, previous, sample):
        model = replace(model, projection=previous.projection, mixture=previous.mixture)
    return clusters, model


def differs_by_chance(refit: MixtureModel, previous: MixtureModel, sample: TrainingSample) -> bool:
    """Whether sampling noise explains all that a warm start has changed: a likelihood-ratio test.

    If the earlier parameters were the true ones, twice the log-likelihood that a step of EM gains
    would be χ²(p), for p parameters. They are estimates, taken to be from as many rows, which
    doubles that. New examples, columns, column weights or levels are never chance.
    """
    if has_new_steering(sample, previous) or refit.n_levels != previous.n_levels:
        return False
    mixture, unlabeled = previous.mixture, np.empty(0, np.intp)
    problem = EMProblem(previous.design(sample.values), sample.weights, unlabeled, mixture)
    before = e_step(problem, mixture)
    gain = sample.n_rows * (em(problem, before, 1, 0).log_likelihood - before.log_likelihood)
    return bool(chdtrc(mixture.n_parameters, gain) >= CHANGE_SIGNIFICANCE)


# --- The finish by k-means ---

# This makes a change of level a distance of 1, as a number's range is.
UNIT_LEVEL_SCALE = 0.5**0.5
# The number of k-means++ seedings (a heuristic).
N_SEEDINGS = 5


def finish_by_kmeans(
    sample: TrainingSample, mask: Bools, k: int, guess: Floats | None, settings: IHSKSettings
) -> SampleFit:
    """Run k-means in these columns at a range of 1, and return its best run as a mixture.

    If clusters must keep their numbers, an empty one stays.
    """
    # No value is quantized, no tail transformed, and a hurdle or a two-valued number is a number.
    X, weights = sample.projection(mask).transform(sample.values), sample.weights
    n_levels = (sample.n_levels * sample.is_category)[mask]
    centering = Standardizer.fit_centering(X, weights, np.flatnonzero(n_levels == 0))
    unfitted = Mixture.unfitted(centering, n_levels, sample.column_weights[mask], STRONG_SHRINKAGE)
    problem = EMProblem.of(unfitted, X, weights, labeled=np.empty(0, np.intp))

    members = one_hot(np.zeros(len(weights), np.intp), k)
    if mask.any():
        points = problem.one_cluster.coordinates(problem.design, UNIT_LEVEL_SCALE)
        members = _best_kmeans(sample, points, k, guess, settings)
    if not sample.steering.n_fixed:
        members = members[members.any(axis=1)]

    # k-means stands for a mixture with equal mixing weights, and Gaussians of one variance.
    fitted = initialize(problem, members).mixture
    variances = [part.variances.mean() for part in fitted.numeric]
    spherical = tuple(part.as_gaussian(float(np.mean(variances))) for part in fitted.numeric)
    mixture = Mixture(np.full(len(members), 1 / len(members)), spherical, fitted.categorical)
    return SampleFit(sample, mask, e_step(problem, mixture))


def cut_into_slices(sample: TrainingSample, mask: Bools, k: int, settings: IHSKSettings) -> Floats:
    """Cut a table without clusters by k-means, in the standardized columns. The slices are (k, n).

    The likelihood is flat there, so EM would drift to a cut that other rows do not reproduce. They
    reproduce the slices of k-means better, though far from exactly. Both conditions in `finish` are
    needed: on the screen's word alone, k-means would also replace mixtures that find real classes.
    """
    problem = sample.problem(mask)
    points = problem.one_cluster.coordinates(problem.design, LEVEL_SCALE)
    return _best_kmeans(sample, points, k, None, settings)


def _best_kmeans(
    sample: TrainingSample, points: Floats, k: int, guess: Floats | None, settings: IHSKSettings
) -> Floats:
    """The (k, n) partition of least inertia, from the means under any `guess` and from k-means++.

    If clusters must keep their numbers, the guessed responsibilities are the only start.
    """
    weights, rng, n_seeds = sample.weights, settings.rng, min(k, sample.n_rows)
    n_runs = 0 if sample.steering.n_fixed else N_SEEDINGS
    starts = [points[kmeans_plusplus(points, weights, n_seeds, rng)] for _ in range(n_runs)]
    if guess is not None:
        starts.insert(0, guess * weights @ points / (guess @ weights + TINY)[:, None])
    ends = [lloyd_steps(points, weights, centers, settings.max_iter) for centers in starts]
    inertias = [weights @ squared_norms(points - centers[own]) for centers, own in ends]
    return one_hot(ends[np.argmin(inertias)][1], k)


# --- A small, far cluster ---

# The constants of this section are heuristics.
# An outlier has an outlier score over this. The highest are fetched, up to this many.
OUTLIER_THRESHOLD, MAX_OUTLIERS = 4.0, 1_000
# A group has at least this many distinct rows.
MIN_GROUP_ROWS = 10
# It lies this many standard deviations beyond the inliers, as no stretch of a long tail does. It
# selects the columns in which its mean is that far from the table's.
MIN_GROUP_OFFSET = 3.0


def add_far_group(
    rows: RowBlocks, clusters: SampleFit, model: MixtureModel, may_add: bool, max_iter: int
) -> SampleFit | None:
    """The clusters with a far group among them, if there is one and that raises the ICL.

    The sample may hold too few rows of a small cluster for the screen or the search to see it. So
    the outliers are fetched from the whole table. If some of them are a tight group, it gets a new
    cluster if it `may_add` one, or else the most dispensable. Scattered outliers are no such group.
    The result may have one cluster more than `n_clusters_scores_` favors. A small cluster that is
    not far from the others is missed.
    """
    outliers = np.vstack(rows.map_reduce(_find_outliers, model))
    outliers = outliers[np.argsort(-outliers[:, 0])[:MAX_OUTLIERS]]
    if len(outliers) < MIN_GROUP_ROWS:
        return None
    sample, is_inlier = _with_outliers(clusters.sample, outliers, model)
    z_scores = np.zeros(sample.X_scaled.shape)  # 0 for a category or a missing value.
    standardizer = sample.standardizer
    z_scores[:, standardizer.columns] = np.nan_to_num(standardizer.extrapolate(sample.X_scaled))
    in_group = _tight_group(z_scores, is_inlier, sample.weights)
    if not in_group.any():
        return None

    before = model.probabilities(DenseRows(sample.values)).T
    log_probs, new = np.log(before + EPSILON), len(before)
    if not may_add:
        new = most_dispensable(log_probs, sample.weights * ~in_group)[0]
        log_probs[new] = -np.inf
    after = one_hot(np.where(in_group, new, log_probs.argmax(axis=0)), len(before) + may_add)

    selected = clusters.selected | (np.abs(z_scores[in_group].mean(axis=0)) > MIN_GROUP_OFFSET)
    problem = sample.discounted().problem(selected, model.mixture.is_flexible)
    without = em(problem, initialize(problem, before), max_iter, EM_TOLERANCE)
    with_group = em(problem, initialize(problem, after), max_iter, EM_TOLERANCE)
    is_better = with_group.sizes.all() and with_group.icl > without.icl
    return SampleFit(sample, selected, with_group) if is_better else None


def _find_outliers(block: Rows, model: MixtureModel) -> list[Floats]:
    """A line for each of the block's outliers: its score, its weight, and its values."""
    scores, weights = model.outlier_score(block), block.weights_of()
    found = np.flatnonzero((scores > OUTLIER_THRESHOLD) & (weights > 0))
    found = found[np.argsort(-scores[found])[:MAX_OUTLIERS]]
    return [np.column_stack([scores[found], weights[found], block.read(found)])]


def _with_outliers(
    sample: TrainingSample, outliers: Floats, model: MixtureModel
) -> tuple[TrainingSample, Bools]:
    """The sample with these outliers in place of those among them that it had; and its inliers."""
    scores, weights, values = outliers[:, 0], outliers[:, 1], outliers[:, 2:]
    own_scores = model.outlier_score(DenseRows(sample.values))
    is_kept = own_scores < scores.min() * (1 - EPSILON)
    is_inlier = np.append(own_scores[is_kept] < OUTLIER_THRESHOLD, np.zeros(len(values), bool))
    weights = np.append(sample.weights[is_kept], weights / sample.mean_weight)
    return sample.with_rows(np.vstack([sample.values[is_kept], values]), weights), is_inlier


def _tight_group(z_scores: Floats, is_inlier: Bools, weights: Floats) -> Bools:
    """The rows in the fullest ball about an outlier that is clear of the inliers, if enough.

    Its squared radius is 2d, the mean squared distance between two rows in d standardized columns.
    The z-scores leave far values out of their standard deviations, but the ball's size counts them.
    """
    squared_radius = 2 * np.count_nonzero(z_scores.any(axis=0))
    outliers = np.unique(z_scores[~is_inlier], axis=0)
    stds = np.maximum(weighted_moments(z_scores, weights)[1], 1)
    n_near = (squared_distances(outliers / stds, outliers / stds) < squared_radius).sum(axis=1)
    to_inliers = squared_distances(outliers, z_scores[is_inlier]).min(axis=1, initial=np.inf)
    is_apart = to_inliers >= squared_radius + MIN_GROUP_OFFSET**2
    center = np.argmax(n_near * is_apart)
    is_group = is_apart[center] and n_near[center] >= MIN_GROUP_ROWS
    distances = squared_distances(outliers[[center]] / stds, z_scores / stds)[0]
    return is_group & ~is_inlier & (distances < squared_radius)


# --- The pass over all rows ---

# A constant has no spread, so this share of its size, or of 1 if it is 0, stands in for one. A
# heuristic, by which a doubled fee is an outlier, and the year 2025 after 2024 is not.
CONSTANT_SPREAD = 0.1


def constant_numbers(sample: TrainingSample, n_levels: Ints, degenerate: Ints) -> Projection:
    """The map from table rows to z-scores in the numbers that have one value, in enough rows."""
    is_shared = np.count_nonzero(~np.isnan(sample.values), axis=0) >= SHARED_END_ROWS
    numbers = np.flatnonzero(is_shared & (n_levels == 0) & (sample.steering.column_weights > 0))
    columns = np.setdiff1d(numbers, np.append(sample.columns, degenerate))
    values = np.fmax.reduce(sample.values[:, columns], axis=0)
    return Projection(columns, values, CONSTANT_SPREAD * np.where(values == 0, 1, values))


def label_all(
    rows: RowBlocks, model: MixtureModel, some_rows: Floats, n_fixed: int
) -> tuple[MixtureModel, Ints | None, Floats, Floats]:
    """Number the clusters by falling size, and drop the empty ones. The first `n_fixed` stay put.

    Returns the renumbered model; the labels, if they are at hand; the mean of each cluster's
    observed values, or NaN; and each cluster's share of the rows that are not blank.
    """
    # Sums about a point near the rows lose no digits to a column's offset.
    anchor = np.nan_to_num(BoundingBox.around_observed(some_rows).anchor, posinf=0, neginf=0)
    k, mixing_weights = model.mixture.n_clusters, model.mixture.mixing_weights
    labels, totals = rows.map_reduce_with_state(_label_and_sum, model, anchor)
    sizes = totals[:k, 0]

    free = n_fixed + order_by_size(sizes[n_fixed:], -mixing_weights[n_fixed:, None])
    n_filled = max(np.count_nonzero(sizes[free]), n_fixed == 0)
    order = np.append(np.arange(n_fixed), free[:n_filled])
    model = model.renumbered(order, sizes)

    # Blank rows were left out of `sizes`. They join the largest cluster now that it is known.
    largest = model.blank_probs.argmax()
    totals[order[largest], 1:] += totals[k, 1:]
    counts, sums = np.split(totals[order, 1:], 2, axis=1)
    centers = anchor + sums / np.where(counts > 0, counts, np.nan)
    shares = sizes[order] / (sizes.sum() or 1)

    if len(order) < k:  # A row of weight 0 may have lost its cluster.
        return model, None, centers, shares
    new_numbers = np.append(order.argsort(), largest)
    labels = rows.map_concat_if_in_memory(lambda _, old: new_numbers[old], labels, dtype=np.intp)
    return model, labels, centers, shares


def _label_and_sum(block: Rows, model: MixtureModel, anchor: Floats) -> tuple[Ints, Floats]:
    """The labels, with k for a blank row; and a line of totals for each label, (k + 1, 1 + 2d).

    A line holds the weight, the weight of each column's observed values, and their sums.
    """
    k, d, weights = model.mixture.n_clusters, block.n_columns, block.weights_of()
    by_tile = map(model.log_joint, model.tiles(block))
    labels = np.concatenate([np.where(blank, k, joint.argmax(axis=0)) for joint, blank in by_tile])
    totals = np.zeros((2, k + 1, d))
    for tile in tiles(len(block), 4 * d):
        offsets = block.read(tile) - anchor
        totals += np.broadcast_arrays(*observed_sums(offsets, labels[tile], k + 1, weights[tile]))
    return labels, np.column_stack([np.bincount(labels, weights, k + 1), *totals])
