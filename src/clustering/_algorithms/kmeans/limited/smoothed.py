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
MAX_STEPS = 20
# The first step changes no price by more than this many temperatures.
FIRST_REACH = 8.0
# The reach grows by this factor after a step that gains, and shrinks by it after one that loses.
REACH_FACTOR = 4.0
# This share of the largest response is added to all, since raising all prices alike does nothing.
RIDGE = 1e-9
# A price is not offset on the word of less than this share of one row.
LEAST_RESPONSE = 1e-3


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

    def offsetting(self, sharing: Sharing, costs: Floats) -> Floats:
        """Prices that keep the sizes of `sharing` under these other costs, to first order."""
        rises = costs - self.costs
        rises -= np.einsum("ji,ji->i", sharing.shares, rises)
        gained = -(sharing.shares * rises) @ (self.weights / self.temperatures)
        damping = LEAST_RESPONSE * self.weights.mean() / self.temperatures.min()
        return self._shedding(sharing, gained, np.sign(sharing.prices), damping)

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
        side = np.sign(np.where(sharing.prices != 0, sharing.prices, excess))
        return self._shedding(sharing, excess, side, damping=np.abs(excess).max() / reach)

    def _shedding(self, sharing: Sharing, excess: Floats, side: Floats, damping: float) -> Floats:
        """The prices at which each cluster loses its excess, to first order.

        `side` is 1 for a cluster held at its maximum, −1 at its minimum, and 0 for one left alone.
        """
        # The weight that cluster i loses for each unit of rise in price j.
        mobile = sharing.shares * (self.weights / self.temperatures)
        mobility = mobile.sum(axis=1)
        response = np.diag(mobility + damping + RIDGE * mobility.max()) - mobile @ sharing.shares.T

        has_room = self.limits.low < self.limits.high
        bound = np.flatnonzero((side != 0) | ~has_room)
        prices = sharing.prices.copy()
        prices[bound] += np.linalg.solve(response[bound][:, bound], excess[bound])
        # Past zero a price would answer to the other limit, so it stops there.
        return np.where((prices * side < 0) & has_room, 0, prices)
