"""The tables that the benchmarks run on: bundled, generated, or from a folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.preprocessing import normalize

BUNDLED = {
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
    "wdbc": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
}
CLUTTER = {
    "none": "none",
    "gaussian": "200 Gaussian columns",
    "shuffled": "200 shuffled columns",
    "binary": "10 binary columns",
}


@dataclass(frozen=True)
class Data:
    """Named tables. Those that scikit-learn does not ship are skipped if there is no folder."""

    folder: Path | None

    def each(self, names: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """The name, rows and reference labels of each table at hand. Label -1 is noise."""
        for name in names.split():
            if name in BUNDLED:
                yield name, *BUNDLED[name](return_X_y=True)
            elif self.folder:
                with np.load(self.folder / f"{name}.npz") as arrays:
                    yield name, arrays["X"], arrays["y"].astype(int)

    def or_blobs(self, names: str) -> list[tuple[str, np.ndarray, np.ndarray]]:
        """`each`, or generated blobs if that has nothing."""
        return list(self.each(names)) or [("15 blobs", *blobs(5000, 2, 15, spread=0.35))]

    def vectors(self) -> Iterator[tuple[str, np.ndarray]]:
        """The float32 arrays in the folder's `vectors`; or else patches of a photograph."""
        paths = sorted((self.folder / "vectors").glob("*.npy")) if self.folder else []
        for path in paths:
            yield path.stem.replace("_", " "), np.load(path)
        if not paths:
            photo = datasets.load_sample_image("china.jpg").astype(np.float32) / 255
            patches = extract_patches_2d(photo, (8, 8), max_patches=60_000, random_state=0)
            yield "patches", patches.reshape(len(patches), -1)

    def lloyd_workloads(self) -> Iterator[tuple[str, np.ndarray, int]]:
        """The name, rows and number of clusters of tables of many shapes."""
        yield "photo", datasets.load_sample_image("china.jpg").reshape(-1, 3) / 255.0, 64
        for name, X, y in self.each("birch1 letter"):
            yield name, X, count_classes(y)
        yield "blobs", blobs(200_000, 32, 50, spread=6)[0], 50
        rng = np.random.default_rng(0)
        topics, noise = (rng.standard_normal((n, 256), np.float32) for n in (300, 50_000))
        yield "embedding", topics[rng.integers(300, size=len(noise))] + 2 * noise, 100
        yield "digits", datasets.load_digits().data, 10


def count_classes(y: np.ndarray) -> int:
    return len(np.unique(y[y >= 0]))


def blobs(n: int, d: int, k: int, spread: float = 1, seed: int = 0) -> tuple[np.ndarray, ...]:
    return datasets.make_blobs(n, d, centers=k, cluster_std=spread, random_state=seed)


def documents(n: int = 20_000, words: int = 50_000, topics: int = 20) -> sparse.csr_matrix:
    """A TF-IDF-like matrix: Zipf's law, with 3 words in 10 from the document's own topic."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(1, words + 1)
    rows = np.arange(n).repeat(150)
    columns = rng.choice(words, len(rows), p=frequency / frequency.sum())
    shift = rng.integers(words, size=topics)[rng.integers(topics, size=n)]
    columns = (columns + shift[rows] * (rng.random(len(rows)) < 0.3)) % words
    counts = sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), (n, words))
    return normalize(counts.multiply(np.log((1 + n) / (1 + counts.getnnz(axis=0))) + 1).tocsr())


def _among(X: np.ndarray, extra: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The columns of both in random order, and which of them are X's."""
    order = rng.permutation(X.shape[1] + extra.shape[1])
    return np.hstack([X, extra])[:, order], order < X.shape[1]


def cluttered(X: np.ndarray, kind: str, seed: int = 0) -> tuple[np.ndarray, ...]:
    """X among 200 Gaussian columns, 200 shuffled copies of its own, 10 binary ones, or none."""
    rng = np.random.default_rng(seed)
    n, d = X.shape
    draw = {
        "none": lambda: np.empty((n, 0)),
        "gaussian": lambda: rng.standard_normal((n, 200)),
        "shuffled": lambda: rng.permuted(X[:, rng.integers(d, size=200)], axis=0),
        "binary": lambda: rng.random((n, 10)) < rng.uniform(0.1, 0.5, 10),
    }
    return _among(X, draw[kind](), rng)


def planted(
    n: int, k: int, relevant: int, irrelevant: int, seed: int = 0
) -> tuple[np.ndarray, ...]:
    """Rows, labels and relevant columns of k unit Gaussians, 3 apart along each such column."""
    rng = np.random.default_rng(seed)
    levels = np.column_stack([rng.permutation(k) for _ in range(relevant)])
    y = rng.integers(k, size=n)
    noise = rng.standard_normal((n, relevant + irrelevant))
    X, mask = _among(noise[:, :relevant] + 3 * levels[y], noise[:, relevant:], rng)
    return X, y, mask


def mixture(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """2 to 12 clusters in 2 to 10 columns, of unequal size, spread and shape, perhaps in noise."""
    rng = np.random.default_rng(seed)
    k, d = rng.integers(2, 13), rng.choice([2, 2, 2, 3, 5, 10])
    sizes = (rng.uniform(30, 400) * rng.lognormal(0, 0.5, k)).astype(int) + 10
    spreads, separation = rng.lognormal(0, 0.3, k), rng.uniform(2.2, 4)
    centers = np.zeros((k, d))
    for j in range(1, k):  # Each touches an earlier one, and overlaps none by more than that.
        while (
            np.linalg.norm(centers[:j] - centers[j], axis=1)
            < separation * (spreads[:j] + spreads[j])
        ).any():
            beside, step = rng.integers(j), rng.standard_normal(d)
            length = separation * (spreads[beside] + spreads[j]) * rng.uniform(1, 1.5)
            centers[j] = centers[beside] + length * step / np.linalg.norm(step)
    draw = rng.choice(
        [rng.standard_normal, lambda n: rng.uniform(-1.7, 1.7, n), lambda n: rng.standard_t(6, n)]
    )
    parts = []
    for size, spread, center in zip(sizes, spreads, centers, strict=True):
        turn = np.linalg.qr(rng.standard_normal((d, d)))[0]
        parts.append(center + spread * draw((size, d)) * rng.lognormal(0, 0.35, d) @ turn)
    X, y = np.vstack(parts), np.arange(k).repeat(sizes)
    noise = rng.uniform(X.min(axis=0), X.max(axis=0), (len(X) // 12 * (rng.random() < 0.3), d))
    return np.vstack([X, noise]), np.append(y, np.full(len(noise), -1))
