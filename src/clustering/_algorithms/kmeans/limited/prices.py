"""Nearly right prices for all rows, from a few rounds on small samples.

The sizes at the present prices are known exactly. A sample only has to say how they answer to a
change of prices, and that is up to the rows near a border. So those are drawn most often.
"""

import numpy as np

from clustering._algorithms.kmeans.limited.limits import Limits, sizes_of
from clustering._algorithms.kmeans.limited.offers import Border, Market, Offers
from clustering._algorithms.kmeans.limited.smoothed import Smoothed
from clustering._core.distances import locate_minimum, own_and_other
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints

# With this many misplaced rows for each cluster, it is quicker to move them one by one.
FEW_ROWS = 2
# Or with this share of all rows, since a round goes over them all.
FEW_SHARE = 5e-4
# The rows drawn from each cluster; twice as many after each round that fails to gain.
SAMPLE_ROWS = 100
# From a large table up to this many times as many are drawn, and then condensed.
MAX_OVERSAMPLING = 10
ROWS_PER_DRAW = 4
# Each round is at least this many times colder than the last.
COOLING = 2
# A far row stands for many, so it is smoothed over this share of its own margin.
FAR_SMOOTHING = 1 / 12
# A round aims to leave this share of the misplaced weight. The sample is good for no less.
AIM = 0.05
# Identical rows change cluster together, so prices may never place them. Then rounds stop paying.
MAX_FAILURES = 5
MIN_GAIN = 0.2
# A quantile of the margins is estimated from about this many of those below it.
QUANTILE_ROWS = 50
# The fractional parts of its multiples are spread evenly, which draws a sample without a seed.
GOLDEN_RATIO = (1 + 5**0.5) / 2


def nearly_cleared(market: Market, limits: Limits) -> Market:
    """The market at prices that misplace only a few rows."""
    row_weight = market.sizes.sum() / market.rows.n_rows
    few = max(FEW_ROWS * len(market.centers), FEW_SHARE * market.rows.n_rows) * row_weight
    misplaced = least = limits.misplaced(market.sizes, market.prices)
    temperature, failures = np.inf, 0
    while misplaced > few and failures < MAX_FAILURES:
        # Smooth over about as many rows as have to move. Each leaves one cluster and joins one.
        n_moves = int(misplaced / row_weight / 2)
        temperature = min(_nth_margin(market, n_moves), temperature / COOLING)
        if not temperature:
            break
        problem = _sampled_problem(market, limits, temperature, SAMPLE_ROWS * 2**failures)
        market = market.repriced(problem.solve(market.prices, AIM * misplaced).prices)
        misplaced = limits.misplaced(market.sizes, market.prices)
        failures += misplaced > (1 - MIN_GAIN) * least
        least = min(least, misplaced)
    return market


def _sampled_problem(market: Market, limits: Limits, temperature: float, size: int) -> Smoothed:
    """A small problem whose sizes answer to the prices about as those of all rows do."""
    k = len(market.centers)
    oversampling = np.clip(market.rows.n_rows // (ROWS_PER_DRAW * size * k), 1, MAX_OVERSAMPLING)
    sample = _sample_near_borders(market, temperature, size * oversampling)
    # Each cluster's sample is scaled to the cluster's true size.
    weights: Floats = sample.weights * market.sizes[sample.labels] / sample.sizes[sample.labels]
    paid = sample.costs + market.prices[:, None]
    least, next_least = own_and_other(paid, sample.labels)
    costs, margins = sample.costs, next_least - least
    if oversampling > 1:
        borders = k * sample.labels + locate_minimum(paid)
        kept, weights = _condensed(borders, margins, weights, size * k)
        costs, margins = costs.take(kept, axis=1), margins[kept]
    return Smoothed(costs, weights, np.maximum(temperature, FAR_SMOOTHING * margins), limits)


def _condensed(borders: Ints, margins: Floats, weights: Floats, size: int) -> tuple[Ints, Floats]:
    """About `size` of the rows, each with the weight of a run of like rows at the same border."""
    order = np.lexsort([margins, borders])
    _, starts, counts = np.unique(borders[order], return_index=True, return_counts=True)
    # A border with few rows still needs several, so runs grow only as the root of its count.
    roots = np.sqrt(counts)
    lengths = np.ceil(roots * roots.sum() / size).astype(np.intp)
    # Each row's place among those at its border. A run's middle row stands for the run.
    ranks = np.arange(len(order)) - starts.repeat(counts)
    firsts = np.flatnonzero(ranks % lengths.repeat(counts) == 0)
    ends = np.append(firsts[1:], len(order))
    middles = (firsts + ends) // 2
    return order[middles], np.add.reduceat(weights[order], firsts)


def _nth_margin(market: Market, n: int) -> float:
    """About the nth smallest margin above 0, but no more than the median."""
    n = min(n, market.rows.n_rows // 2)
    stride = 1 + n // QUANTILE_ROWS
    rank = n // stride
    least_of_blocks = market.rows.sweep(_least_margins, market.offers, stride, rank)
    margins = np.sort(np.concatenate(least_of_blocks))
    return float(margins[: rank + 1].max(initial=0))


def _least_margins(block: Rows, offers: Offers, stride: int, rank: int) -> list[Floats]:
    margins = offers.margins[::stride]
    return [np.sort(margins[margins > 0])[: rank + 1]]


def _sample_near_borders(market: Market, temperature: float, size: int) -> Border:
    """Rows drawn in inverse proportion to margin plus temperature, and weighted to make up."""
    rows, offers, k = market.rows, market.offers, len(market.centers)
    totals = rows.sweep(_total_nearness, offers, temperature, k)
    rates = size / np.where(totals > 0, totals, 1)
    return Border.joined(rows.sweep(_draw, offers, temperature, rates, market.centers))


def _nearness(block: Rows, offers: Offers, temperature: float) -> Floats:
    return block.weights_of() * (temperature / (offers.margins + temperature))


def _total_nearness(block: Rows, offers: Offers, temperature: float, k: int) -> Floats:
    return sizes_of(offers.labels, _nearness(block, offers, temperature), k)


def _draw(
    block: Rows, offers: Offers, temperature: float, rates: Floats, centers: Floats
) -> list[Border]:
    chances = rates.take(offers.labels) * _nearness(block, offers, temperature)
    multiples = GOLDEN_RATIO * np.arange(block.start, block.start + len(block))
    drawn = np.flatnonzero(multiples - np.floor(multiples) < chances)
    part = Border.within(block, drawn, offers.labels, centers)
    return [part._replace(weights=part.weights / np.minimum(chances[drawn], 1))]
