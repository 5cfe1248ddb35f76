"""No reading discards or merges the values of a clean, ordinary column."""

import numpy as np
import pandas as pd
import pytest

from tests.tables.reading import MIXED, encoded

SIZES = 12, 30, 100, 400, 2_000, 15_000


def among(*values):
    """Draws from some values, in shares that may be very uneven."""
    return lambda rng, n: rng.choice(values, n, p=rng.dirichlet(np.ones(len(values))))


def topped(draw, *tiers):
    """Draws of which between a few and half are replaced by one of the tiers."""
    return lambda rng, n: np.where(
        rng.random(n) < rng.choice([0.02, 0.1, 0.5]), rng.choice(tiers, n), draw(rng, n)
    )


def flags(*names, share):
    """Flags of which the first two exclude one another."""

    def draw(rng, n):
        ones = rng.random((n, len(names))) < share
        ones[:, 1] &= ~ones[:, 0]
        return pd.DataFrame(1 * ones, columns=list(names))

    return draw


KINDS = {
    "price": lambda rng, n: rng.lognormal(3, 1, n).round(2),
    "price in nines": lambda rng, n: rng.integers(1, 100, n) + 0.99,
    "tiers": among(0, 10, 25, 99),
    "low tiers": among(0, 5, 10, 99, 999),
    "tiers in nines": among(4.99, 9.99, 19.99, 99.99, 999.99),
    "tiers with refunds": among(-99, 0, 15, 49, 99),
    "price with a top tier": topped(lambda rng, n: rng.uniform(3, 30, n).round(2), 99, 99.99),
    "small price with a top tier": topped(lambda rng, n: rng.uniform(3, 12, n).round(1), 99.9),
    "score": lambda rng, n: rng.integers(0, 101, n),
    "score with a top group": topped(lambda rng, n: rng.integers(1, 40, n), 97, 98, 99),
    "capped score": lambda rng, n: rng.normal(85, 15, n).round().clip(0, 99),
    "percentage": lambda rng, n: (100 * rng.beta(0.3, 0.3, n)).round(1),
    "uptime": among(95, 98, 99, 99.5, 99.9, 99.99),
    "age": lambda rng, n: rng.integers(18, 100, n),
    "count": lambda rng, n: rng.poisson(rng.uniform(0.2, 30), n),
    "skewed count": lambda rng, n: rng.negative_binomial(0.5, 0.03, n),
    "year": lambda rng, n: rng.integers(1950, 2025, n),
    "temperature": lambda rng, n: rng.normal(8, 7, n).round(),
    "balance": lambda rng, n: (300 * rng.standard_t(2, n)).round().clip(-999),
    "heavy tail": lambda rng, n: rng.pareto(0.8, n),
    "sorted heavy tail": lambda rng, n: np.sort(1_000 * rng.pareto(1, n)).round(),
    "sorted salary": lambda rng, n: np.sort(rng.lognormal(11, 0.5, n)).round(),
    "rating": among(1, 2, 3, 4, 5),
    "sentiment": among(-1, 0, 1),
    "paid": lambda rng, n: rng.integers(10**7, size=n),
    "flag": among(0, 1),
    "sparse flags": lambda rng, n: pd.DataFrame(rng.random((n, 30)) < 0.03).add_prefix("bought_"),
    "campaigns": flags("Cmp1", "Cmp2", "Cmp3", share=0.1),
    "offers": flags("offer_a", "offer_b", "offer_c", share=0.15),
    "roles": flags("is_student", "is_retired", share=0.1),
    "status code": among(200, 301, 404, 500, 999),
    "postal code": among("01234", "02139", "10001", "99999"),
    "region": among("NA", "EMEA", "APAC", "LATAM"),
    "sales area": among("NA", "International"),
    "continent": among("NA", "Europe", "Asia", "Africa"),
    "country": among("NA", "ZA", "BW", "NO", "DE"),
    "element": among("Na", "K", "Ca", "Mg"),
    "version": among("3.1", "3.9", "3.10", "3.11"),
    "release": among("1.2.10", "1.3.11", "2.1.12", "10.4.20"),
    "model": among("5", "5s", "6", "6s", "7"),
    "grade": among("A+", "A", "A-", "B", "C"),
    "test result": among("+", "-"),
    "chromosome": among(*map(str, range(1, 23)), "X", "X", "Y"),
    "tip": among(0, 1, 2, 3, 5, 10, 20),
    "donation": among(5, 10, 25, 50, 88, 888),
    "quantity": topped(lambda rng, n: rng.integers(1, 5, n), 12, 24, 100),
    "jersey": among(1, 2, 3, 4, 5, 7, 9, 10, 11, 23, 77, 88, 99),
    "octane": among(87, 91, 95, 97, 98),
    "oxygen": lambda rng, n: (100 - rng.poisson(2.5, n)).clip(70),
    "gold purity": among(375, 585, 750, 916, 999),
    "aircraft": among(320, 321, 737, 747, 777),
    "golf": lambda rng, n: rng.normal(0, 4, n).round(),
    "time zone": among(-9, -8, -5, 0, 1, 8),
    "floor": lambda rng, n: rng.integers(-1, 25, n),
    "longitude": lambda rng, n: rng.choice([-99, -74, -3, 2, 13, 77, 139], n),
    "signal": lambda rng, n: rng.normal(-70, 12, n).round().clip(-99),
    "profit": lambda rng, n: np.where(rng.random(n) < 0.6, -1, rng.lognormal(1, 1, n).round(2)),
    "days late": lambda rng, n: rng.geometric(0.1, n) - 2,
    "credit score": lambda rng, n: rng.normal(800, 120, n).round().clip(0, 999),
    "house price": lambda rng, n: 100 * rng.integers(1_900, 2_100, n),
    "population": lambda rng, n: np.sort(5e4 / rng.random(n)).round(),
    "growth": lambda rng, n: np.geomspace(1, 1e12, n),
    "humid": lambda rng, n: rng.integers(10**6, size=n),
    "cell number": lambda rng, n: rng.lognormal(14, 1, n).round(),
    "epoch": lambda rng, n: np.sort(rng.integers(16 * 10**8, 17 * 10**8, n)),
    "shoe size": among("7", "7.5", "8", "8.5", "9", "10", "10.5"),
    "bra size": among("32A", "32B", "34B", "34C", "36C"),
    "flat": among("1", "2", "2A", "3", "3A", "4"),
    "card": among(*map(str, range(2, 11)), *"JQKA"),
    "clothing size": among(*map(str, range(28, 56, 2)), "S", "M", "L", "XL"),
    "diagnosis": among("250.0", "250.00", "250.01", "401.1", "401.9", "401.90"),
    "section": among("1.1", "1.2", "1.10", "2.1", "2.20", "2.2"),
    "aspect ratio": among("4:3", "16:9", "16:10", "21:9"),
    "season": among("2009-10", "2010-11", "2011-12", "2012-13"),
    "blood type": among("A+", "A-", "B+", "O-", "AB+"),
    "bond rating": among("AAA", "Aaa", "AA", "Aa", "BBB"),
    "market": among("na", "eu", "jp", "kr"),
    "given name": among("Nat", "Nan", "Ann", "Bo"),
    "company": lambda rng, n: [*rng.choice(["BP", "Eni", "Shell"], n - 1), "Total"],
    "symptoms": flags("fever", "chills", "cough", share=0.12),
    "opt-ins": flags("q5_1", "q5_2", "q5_3", "q5_4", share=0.4),
}


def harm(draw, name, n, seed):
    """What reading does to a column beside a measurement; empty if it keeps all values apart."""
    rng = np.random.default_rng([seed, n])
    X = draw(rng, n)
    X = X if isinstance(X, pd.DataFrame) else pd.DataFrame({name: X})
    table = MIXED.read(X.assign(other=rng.normal(50, 5, n)))
    if table.summary_rows or table.schema.derived:
        return "a row was left out, or columns were merged"
    found = encoded(table)
    for position, column in enumerate(X):
        if np.isnan(found[:, position]).any():
            return f"values were discarded: {table.schema.column(position).remarks()}"
        if len(np.unique(found[:, position])) < X[column].nunique():
            return "values were merged"
    return ""


@pytest.mark.parametrize("name", KINDS)
def test_an_ordinary_column_keeps_all_of_its_values(name):
    found = {(n, seed): harm(KINDS[name], name, n, seed) for n in SIZES for seed in range(2)}
    assert not {case: what for case, what in found.items() if what}
