"""Generated raw tables that play no part in IHSK's design. Use them only to report.

Their clusters are not the mixture that IHSK fits: spreads differ, tails are heavy, counts are
overdispersed, and columns depend on each other within a cluster.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.mixed import Labeled, Population


def held_out(seeds: range = range(3)) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    """The name, frame and labels of each kind of table, once for each seed."""
    for make in machines, visits, species, loans:
        for seed in seeds:
            yield f"{make.__name__} {seed}", *make(seed)


def machines(seed: int) -> Labeled:
    """Heavy-tailed sensors with a spread for each cluster, and one reading in two units."""
    runs = Population([seed, 11])
    rng, shape = runs.rng, (runs.k, 6)
    spreads, means = rng.lognormal(0, 0.35, shape), rng.normal(0, 1.8, shape)
    readings = means[runs.labels] + spreads[runs.labels] * rng.standard_t(4, (runs.n, 6))
    frame = pd.DataFrame(readings).add_prefix("sensor ").round(2)
    frame["celsius"] = (20 + 3 * runs.number()).round(1)
    frame["fahrenheit"] = (32 + 1.8 * frame["celsius"]).round()
    frame["shift"], frame["alarm"] = runs.category(3), runs.category(5, 1)
    return frame, runs.labels


def visits(seed: int) -> Labeled:
    """Counts with many zeros, which all rise with the length of a visit."""
    people = Population([seed, 12])
    rng = people.rng
    length = rng.gamma(4, 1 / 4, people.n)
    rates = rng.lognormal(0.3, 1, (people.k, 9))[people.labels] * length[:, None]
    frame = pd.DataFrame(rng.poisson(rates)).add_prefix("pages ")
    frame["seconds"] = (200 * length * rng.lognormal(0, 0.4, people.n)).round()
    frame["device"], frame["country"] = people.category(3, 1), people.category(30)
    return frame, people.labels


def species(seed: int) -> Labeled:
    """Measurements that all grow with size, and differ between the sexes as well."""
    animals = Population([seed, 13])
    is_male = animals.rows(0.5)
    size = animals.number(0.5) + 0.8 * is_male
    parts = {f"part {i}": np.exp(3 + 0.08 * size + 0.05 * animals.number(1.5)) for i in range(6)}
    frame = pd.DataFrame(parts).round(1)
    frame["sex"] = np.where(animals.rows(0.1), None, np.where(is_male, "male", "female"))
    frame["site"], frame["year"] = animals.category(6, 1.5), animals.rng.integers(4, size=animals.n)
    return frame, animals.labels


def loans(seed: int) -> Labeled:
    """Round amounts, a total beside its parts, and categories that partly copy one another."""
    people = Population([seed, 14])
    frame = pd.DataFrame({"amount": np.exp(9 + 0.5 * people.number(1.3)).round(-3)})
    frame["fees"] = people.rows(0.6) * np.exp(5 + 0.5 * people.number(1)).round(-1)
    frame["total"] = frame["amount"] + frame["fees"]
    frame["months"] = 12 * (3 + people.number(1)).round().clip(1, 6)
    frame["rate"] = (8 + 1.5 * people.number(1.5)).round(1)
    for name, n_levels in ("purpose", 8), ("housing", 3), ("job", 5):
        frame[name] = people.category(n_levels, 1.5)
    frame["former job"] = np.where(people.rows(0.6), frame["job"], people.category(5))
    return frame, people.labels
