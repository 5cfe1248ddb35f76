"""Which of a table's groupings the caller means, going by column weights and by examples."""

from dataclasses import replace

import numpy as np

from clustering._algorithms.ihsk.robust.method import FINAL_STEPS, TOLERANCE
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.ihsk.screening.screen import SEARCH_COLUMNS, Screen
from clustering._algorithms.mixture.em import Fit, Problem, em, fit_to
from clustering._core.types import Bools, Ints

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


def from_examples(problem: Problem) -> Fit:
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
