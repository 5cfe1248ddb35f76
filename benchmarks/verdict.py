"""How often IHSK says that a table has clusters: when it has, and when it has not."""

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import mixed
from benchmarks.data import planted
from benchmarks.harness import main
from benchmarks.held_out import held_out
from benchmarks.ihsk import BATTERY, UNSEEN
from clustering import IHSK

SHAPES = [(n, d) for n in (100, 400, 3000) for d in (2, 5, 12, 40)]
# Each turns a standard Gaussian column into another with one peak, and keeps its order.
MARGINS = {
    "Gaussian": lambda z, rng: z,
    "uniform": lambda z, rng: stats.norm.cdf(z),
    "skewed": lambda z, rng: np.exp(rng.uniform(0.5, 2) * z),
    "five-point answers": lambda z, rng: (1.3 * z + rng.uniform(2, 4.5)).round().clip(1, 5),
    "counts": lambda z, rng: stats.poisson.ppf(stats.norm.cdf(z), rng.uniform(0.5, 20)),
    "amounts, often zero": lambda z, rng: np.exp(4 + z).round() * (z > rng.uniform(-1, 0.5)),
    "heaped at round numbers": lambda z, rng: _heaped(50 + 15 * z, rng),
}


def _heaped(values, rng):
    steps = rng.choice([1, 5, 10], len(values))
    return steps * (values / steps).round()


def has_structure(table):
    """The verdict, which owes nothing to the search."""
    return IHSK(2, n_init=1, n_improvisations=0, random_state=0).fit(table).has_structure_


def _count(tables):
    verdicts = [has_structure(table) for table in tables]
    return f"{sum(verdicts)} of {len(verdicts)}"


def verdict_tables(data):
    """Tables said to have clusters, as they are and with each column shuffled on its own."""
    collections = {
        "numeric, design": [(name, pd.DataFrame(X)) for name, X, _ in data.each(BATTERY)],
        "raw, design": [(name, frame) for name, frame, _ in mixed.public(data)],
        "generated raw, design": [(name, frame) for name, frame, _ in mixed.generated()],
        "numeric, other": [(name, pd.DataFrame(X)) for name, X, _ in data.each(UNSEEN)],
        "generated raw, unseen": [(name, frame) for name, frame, _ in held_out()],
    }
    for heading, tables in collections.items():
        shuffled = {name: mixed.shuffled(frame) for name, frame in tables}
        passed = [name for name, frame in shuffled.items() if has_structure(frame)]
        # A column that passes alone has a valley, which no shuffling removes.
        peaked = [name for name in passed if _has_peaked_column(shuffled[name])]
        yield {
            "tables": heading,
            "as they are": _count(frame for _, frame in tables),
            "shuffled": f"{len(passed) - len(peaked)} of {len(tables) - len(peaked)}",
            "left out for a column with a valley": ", ".join(peaked),
        }


def _has_peaked_column(frame):
    numbers = frame.select_dtypes("number")
    return any(has_structure(numbers[[name]]) for name in numbers if numbers[name].nunique() > 2)


def _cloud(margin, n, d, n_factors, rng):
    shared = rng.normal(size=(n, n_factors)) @ rng.normal(size=(n_factors, d))
    gaussian = stats.zscore(shared + rng.normal(size=(n, d)))
    return pd.DataFrame({j: margin(column, rng) for j, column in enumerate(gaussian.T)})


def _any_margin(z, rng):
    return rng.choice(list(MARGINS.values()))(z, rng)


def verdict_clouds(data):
    """Tables without clusters that are said to have some."""
    rng = np.random.default_rng(1000)
    for name, margin in (MARGINS | {"a mix of these": _any_margin}).items():
        clouds = [_cloud(margin, n, d, factors, rng) for n, d in SHAPES for factors in (1, 3)]
        yield {
            "columns": name,
            "independent": _count(map(mixed.shuffled, clouds)),
            "one correlated cloud": _count(clouds),
            "the same, 20% of cells removed": _count(map(mixed.with_gaps, clouds)),
        }


def verdict_other_clouds(data):
    """The same for single clouds that are not bent Gaussians."""
    rng = np.random.default_rng(1000)

    def correlated(n, d):
        return _cloud(MARGINS["Gaussian"], n, d, 2, rng)

    def size(n):
        return rng.gamma(2, 1, (n, 1))

    draws = {
        "heavy tails (Student's t)": lambda n, d: correlated(n, d) / np.sqrt(size(n)),
        "counts that share a skewed rate": lambda n, d: rng.poisson(3 * size(n), (n, d)),
        "one skewed factor": lambda n, d: size(n) + rng.normal(size=(n, d)),
        "mixed skewed factors": lambda n, d: rng.gamma(2, 1, (n, d)) @ rng.normal(size=(d, d)),
        "one uniform factor": lambda n, d: 4 * rng.random((n, 1)) + rng.normal(size=(n, d)),
        "yes or no, cut from a Gaussian": lambda n, d: correlated(n, d) > 0,
    }
    for name, draw in draws.items():
        yield {"cloud": name, "said to have clusters": _count(draw(*s) for s in 2 * SHAPES)}


def verdict_power(data):
    """Planted clusters that are found, among 20 irrelevant columns."""
    seeds = range(1000, 1010)
    for relevant, apart in (1, 3), (1, 4), (1, 5), (2, 3), (5, 1.5), (5, 2), (20, 1):
        row = {"two clusters": f"{apart}σ apart in {relevant} column{'s' * (relevant > 1)}"}
        for n in 200, 1000, 5000:
            tables = (planted(n, 2, relevant, 20, seed) for seed in seeds)
            moved = (_moved(X, y, mask, apart) for X, y, mask in tables)
            row[f"{n:,} rows"] = _count(moved)
        yield row


def _moved(X, y, mask, apart):
    """The same noise, with the clusters' means this far apart in the relevant columns."""
    means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
    return X + (apart - 3) * y[:, None] * np.sign(means[1] - means[0]) * mask


if __name__ == "__main__":
    main(verdict_tables, verdict_clouds, verdict_other_clouds, verdict_power)
