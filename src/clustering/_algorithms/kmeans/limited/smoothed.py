"""Nearly right prices, by Newton's method on a smoothed problem.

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
# The first step changes no price by more than this many temperatures. That reach grows by
# REACH_FACTOR after a step that gains, and shrinks by it after one that loses.
FIRST_REACH = 8.0
REACH_FACTOR = 4.0
# Raising all prices alike changes no size, so this share of the largest response damps every step.
RIDGE = 1e-9


class Sharing(NamedTuple):
    """How the rows are shared among the clusters at some prices."""

    prices: Floats
    # (k, n); each row's shares add up to 1.
    shares: Floats
    # By how much each size is more than its price calls for.
    excess: Floats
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
            if np.abs(sharing.excess).sum() <= enough or not reach:
                break
            trial = self._sharing(self._newton_step(sharing, reach))
            if trial.dual > sharing.dual:
                sharing, reach = trial, reach * REACH_FACTOR
            else:
                reach = np.abs(trial.prices - sharing.prices).max() / REACH_FACTOR
        return sharing

    def _sharing(self, prices: Floats) -> Sharing:
        table = self.costs + prices[:, None]
        least = table.min(axis=0)
        # In place, and then in float32, the table becomes (least − paid) / T, and then the shares.
        np.subtract(least, table, out=table)
        with np.errstate(over="ignore"):
            shares = np.divide(table, self.temperatures, out=np.empty(table.shape, np.float32))
        np.exp(np.maximum(shares, -FAINTEST, out=shares), out=shares)
        totals = shares.sum(axis=0)
        shares /= totals
        sizes = (shares @ self.weights.astype(np.float32)).astype(np.float64)
        softly_paid = self.weights @ (least - self.temperatures * np.log(totals))
        quotas = self.limits.quotas(sizes, prices)
        return Sharing(prices, shares, sizes - quotas, dual=softly_paid - prices @ quotas)

    def _newton_step(self, sharing: Sharing, reach: float) -> Floats:
        """Prices that shed the excess to first order, damped so that none goes past `reach`."""
        prices, shares, excess, _ = sharing
        # The weight that passes between each two clusters, for a unit of difference in price.
        mobility = self.weights / self.temperatures
        scaled = shares * np.sqrt(mobility / mobility.max()).astype(np.float32)
        passing = (scaled @ scaled.T).astype(np.float64) * mobility.max()
        leaving = passing.sum(axis=1)
        damping = np.abs(excess).max() / reach + RIDGE * leaving.max()
        response = np.diag(leaving + damping) - passing

        # 1 for a cluster that is held at its maximum, −1 at its minimum, and 0 if it is free.
        side = np.sign(np.where(prices != 0, prices, excess))
        has_room = self.limits.low < self.limits.high
        held = np.flatnonzero((side != 0) | ~has_room)
        prices = prices.copy()
        prices[held] += np.linalg.solve(response[held][:, held], excess[held])
        # Past zero a price would answer to the other limit, so it stops there.
        return np.where((prices * side < 0) & has_room, 0, prices)
