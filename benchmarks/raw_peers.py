"""Other ways to cluster a raw table. Those that are not installed are left out."""

import hashlib
import inspect
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

# Takes a `prepared` frame and the number of clusters; returns the labels.
Peer = Callable[[pd.DataFrame, int], np.ndarray]
CACHE = Path(__file__).parent.parent / "build" / "raw-peers"


def prepared(frame: pd.DataFrame) -> pd.DataFrame:
    """What an analyst does for the peers: drop IDs and constants, and make dates numbers."""
    columns = {}
    for name, column in frame.items():
        n_distinct = column.nunique()
        if pd.api.types.is_datetime64_any_dtype(column):
            columns[name] = (column - column.min()).dt.total_seconds()
        elif pd.api.types.is_numeric_dtype(column) and n_distinct > 2:
            columns[name] = column.astype(float)
        elif 1 < n_distinct <= max(50, len(frame) / 10):
            columns[name] = column.astype(str).astype(object).where(column.notna(), np.nan)
    return pd.DataFrame(columns).drop(columns="ID", errors="ignore")


def _numbers_and_categories(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Standardized numbers and coded categories, with NaN for a gap."""
    numbers = frame.select_dtypes(float)
    codes = frame.drop(columns=numbers.columns).apply(lambda column: pd.factorize(column)[0])
    return (numbers - numbers.mean()) / numbers.std(), codes.where(codes >= 0)


def one_hot_k_means(frame: pd.DataFrame, k: int) -> np.ndarray:
    is_number = (frame.dtypes == np.float64).to_numpy()
    encode = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), is_number),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ~is_number),
    )
    return make_pipeline(encode, KMeans(k, n_init=10, random_state=0)).fit_predict(frame)


def k_prototypes(frame: pd.DataFrame, k: int, n_init: int = 2) -> np.ndarray:
    """k-modes if there are no numbers, and k-means, which it then is, if there are only numbers."""
    from kmodes.kmodes import KModes
    from kmodes.kprototypes import KPrototypes

    numbers, codes = _numbers_and_categories(frame)
    if codes.empty:
        return one_hot_k_means(frame, k)
    codes = codes.fillna(codes.mode().iloc[0])
    if numbers.empty:
        return KModes(k, n_init=n_init, random_state=0).fit_predict(codes)
    X = np.hstack([codes, numbers.fillna(0)])
    model = KPrototypes(k, n_init=n_init, random_state=0)
    return model.fit_predict(X, categorical=list(range(codes.shape[1])))


def step_mix(frame: pd.DataFrame, k: int) -> np.ndarray:
    from stepmix import StepMix

    numbers, codes = _numbers_and_categories(frame)
    parts = {"continuous_nan": numbers, "categorical_nan": codes}
    parts = {model: part for model, part in parts.items() if not part.empty}
    layout = {model: {"model": model, "n_columns": part.shape[1]} for model, part in parts.items()}
    X = np.hstack(list(parts.values()))
    model = StepMix(k, measurement=layout, n_init=3, random_state=0, verbose=0, progress_bar=0)
    return model.fit(X).predict(X)


def peers() -> dict[str, Peer]:
    """Every peer that is installed."""
    found: dict[str, Peer] = {"one-hot k-means": one_hot_k_means}
    if find_spec("kmodes"):
        found["kmodes"] = k_prototypes
    if find_spec("stepmix"):
        found["StepMix"] = step_mix
    return found


def remembered(peer: Peer, frame: pd.DataFrame, k: int) -> np.ndarray:
    """The peer's labels, which are slow to find. Delete `CACHE` after upgrading a peer."""
    ready = prepared(frame)
    code = inspect.getsource(peer), inspect.getsource(_numbers_and_categories)
    inputs = ready.to_csv(), k, code
    path = CACHE / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, peer(ready, k))
    return np.load(path)
