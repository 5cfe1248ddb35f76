"""A smoothed transport problem, whose prices Newton's method finds in a few steps.

At a temperature T, a row is shared among the clusters in proportion to exp(−(cost + price) / T).
Sizes are then smooth in the prices, and the right prices maximize a concave function, the dual of
the transport problem with an entropy term (Cuturi 2013). The colder, the nearer to exact they are.
"""

from typing import NamedTuple

import numpy as np

from clustering._algorithms.kmeans.limited.limits import Limits
from clustering._core.types import Floats

# A share under exp(−this) is nothing, and smaller numbers would slow the arithmetic down.
FAINTEST = 30.0
MAX_STEPS = 30
# The first step changes no price by more than this many temperatures.
FIRST_REACH = 8.0
# The reach grows by this factor after a step that gains, and shrinks by it after one that loses.
REACH_FACTOR = 4.0
# This share of the largest response is added to all, since raising all prices alike does nothing.
RIDGE = 1e-9


class Sharing(NamedTuple):
    """How the rows are shared among the clusters at some prices."""

    prices: Floats
    # (k, n); each row's shares add up to 1.
    shares: Floats
    sizes: Floats
    # What Newton's method raises.
    dual: float


class Smoothed(NamedTuple):
    """The problem: costs is (k, n), and each row has a weight and a temperature."""

    costs: Floats
    weights: Floats
    temperatures: Floats
    limits: Limits

    def solve(self, prices: Floats, enough: float) -> Sharing:
        """Change the prices until no more weight than `enough` is misplaced."""
        sharing = self._sharing(prices)
        reach = FIRST_REACH * self.temperatures.min()
        for _ in range(MAX_STEPS):
            excess = sharing.sizes - self.limits.quotas(sharing.sizes, sharing.prices)
            if np.abs(excess).sum() <= enough or not reach:
                break
            trial = self._sharing(self._newton_step(sharing, excess, reach))
            if trial.dual > sharing.dual:
                sharing, reach = trial, reach * REACH_FACTOR
            else:
                reach = np.abs(trial.prices - sharing.prices).max() / REACH_FACTOR
        return sharing

    def _sharing(self, prices: Floats) -> Sharing:
        table = self.costs + prices[:, None]
        least = table.min(axis=0)
        # In place, the table becomes exp((least − paid) / T), and then the shares.
        table -= least
        np.minimum(table, FAINTEST * self.temperatures, out=table)
        table /= -self.temperatures
        np.exp(table, out=table)
        total = table.sum(axis=0)
        table /= total
        paid = self.weights @ (least - self.temperatures * np.log(total))
        refunded = prices @ np.where(prices > 0, self.limits.high, self.limits.low)
        return Sharing(prices, table, table @ self.weights, float(paid - refunded))

    def _newton_step(self, sharing: Sharing, excess: Floats, reach: float) -> Floats:
        """The next prices, damped so that none changes by more than `reach`."""
        # The weight that cluster i loses for each unit of rise in price j.
        mobile = sharing.shares * (self.weights / self.temperatures)
        mobility = mobile.sum(axis=1)
        damping = np.abs(excess).max() / reach + RIDGE * mobility.max()
        response = np.diag(mobility + damping) - mobile @ sharing.shares.T

        # A cluster that has no price and is within its limits is left alone.
        side = np.sign(np.where(sharing.prices != 0, sharing.prices, excess))
        has_room = self.limits.low < self.limits.high
        bound = np.flatnonzero((side != 0) | ~has_room)
        prices = sharing.prices.copy()
        prices[bound] += np.linalg.solve(response[bound][:, bound], excess[bound])
        # Past zero a price would answer to the other limit, so it stops there.
        return np.where((prices * side < 0) & has_room, 0, prices)
