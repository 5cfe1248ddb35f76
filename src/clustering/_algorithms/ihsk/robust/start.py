"""Where the finish starts from: the best harmony, the examples, or the model of an earlier fit."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from clustering._algorithms.choosing import Candidates, Choice
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.robust.clusters import Clusters
from clustering._algorithms.ihsk.robust.count import choose
from clustering._algorithms.ihsk.robust.focus import columns_to_search, from_examples
from clustering._algorithms.ihsk.robust.method import SearchTable, Solution, solve
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.ihsk.robust.segments import Segments
from clustering._algorithms.ihsk.screening.screen import Screen
from clustering._algorithms.mixture.em import expect, fit_to
from clustering._core.dense_rows import DenseRows
from clustering._core.sampling import new_seed
from clustering._core.types import Bools, Floats, Tick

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
    settings: Settings,
    rng: Generator,
    tick: Tick,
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

    def solved(k: int, settings: Settings) -> Solution | None:
        if k == sample.n_names:
            fit = from_examples(table.problem)
            return Solution(fit, np.array([fit.score]))
        if not 1 < k < sample.n_rows:
            return None
        # Each count has its own random stream, so it is solved alike in any company.
        return solve(table, k, settings, np.random.default_rng([seed, k]), tick)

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


def warm_start(sample: Sample, previous: Segments) -> Start:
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
