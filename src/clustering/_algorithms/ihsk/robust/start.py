"""Where the finish starts from: the best harmony, or what the caller has steered toward."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.choosing import Candidates, Choice
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.robust.count import choose
from clustering._algorithms.ihsk.robust.finish import TOLERANCE
from clustering._algorithms.ihsk.robust.method import Solution, Space, solve
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.ihsk.screening.screen import Screen
from clustering._algorithms.mixture.em import as_memberships, em, expect, fit_to
from clustering._core.sampling import new_seed
from clustering._core.types import Bools, Floats, Tick

# The search sees this many rows, or this many for each cluster if that is more.
SEARCH_ROWS, ROWS_PER_CLUSTER = 1_000, 20


class Start(NamedTuple):
    """The number of clusters; and the sample's memberships, unless no harmony can fill so many."""

    choice: Choice
    memberships: Floats | None
    fitness: float = 0.0
    history: Floats = np.zeros(1)


def search_for_start(
    sample: Sample,
    searched: Bools,
    candidates: Candidates,
    settings: Settings,
    rng: Generator,
    tick: Tick,
) -> Start:
    """Choose the number of clusters, and search some columns for them."""
    if not searched.any():
        return Start(Choice(candidates.counts[0], {}), None)
    if sample.are_few_points and candidates.allow(sample.n_rows):
        return Start(Choice(sample.n_rows, {}), None)
    thinned = sample.thinned(search_rows(candidates.counts[-1]))
    space, seed = Space.of(thinned.problem(searched)), new_seed(rng)
    n_names = sample.held.max(initial=-1) + 1

    def solved(k: int, settings: Settings) -> Solution | None:
        if k == n_names:  # The examples are start enough.
            fit = fit_to(space.problem, np.zeros((k, len(thinned.weights))))
            fit = em(space.problem, fit, settings.max_iter, TOLERANCE)
            return Solution(fit, np.array([fit.score]))
        if not 1 < k < sample.n_rows:
            return None
        # Each count has its own random stream, so it is solved alike in any company.
        return solve(space, k, settings, np.random.default_rng([seed, k]), tick)

    choice = choose(solved, candidates, settings, thinned.n_rows)
    solution = solved(choice.best, settings)
    if solution is None:
        return Start(choice, None)
    whole = space.problem if thinned.n_rows == sample.n_rows else sample.problem(searched)
    memberships = expect(whole, solution.fit.mixture).memberships
    return Start(choice, memberships, max(solution.fit.score, 0.0), solution.history.clip(0))


def search_rows(k: int) -> int:
    """The number of rows that a search for k clusters sees."""
    return max(SEARCH_ROWS, ROWS_PER_CLUSTER * k)


def worth_searching(sample: Sample, screened: Screen, is_named: Bools) -> Bools:
    """The columns that the screen has found, less any grouping that the caller does not mean."""
    d = len(sample.columns)
    searched = np.isin(np.arange(d), screened.columns)
    is_meant = sample.column_weights > 1
    if len(sample.held):
        is_meant |= _follow_examples(sample, screened)
    if is_meant.any():
        searched = is_meant.copy()
        for members in [*screened.groups, *screened.clouds]:
            searched[members] |= is_meant[members].any()
    return searched | is_named


def _follow_examples(sample: Sample, screened: Screen) -> Bools:
    d, m = len(sample.columns), len(sample.held)
    cells = sample.unfitted.read(sample.positions[:m])
    relevance = sample.unfitted.relevance(
        cells, as_memberships(sample.held, sample.held.max() + 1), d
    )
    return np.zeros(d, bool)
