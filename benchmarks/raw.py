"""IHSK on raw tables, beside scikit-learn's one-hot pipeline, kmodes and StepMix."""

from functools import partial

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks import mixed
from benchmarks.data import count_classes
from benchmarks.harness import duration, main, peak_megabytes, race, timed
from benchmarks.held_out import held_out
from benchmarks.raw_peers import k_prototypes, one_hot_k_means, peers, prepared, remembered
from clustering import IHSK

CONDITIONS = {
    "as they are": lambda frame: frame,
    "50 shuffled columns added": mixed.among_shuffled,
    "20% of cells removed": mixed.with_gaps,
}
# k-prototypes is slow, so it gets only these rows. Its time on all is longer.
PROTOTYPE_ROWS = 50_000


def ihsk(frame, k):
    return IHSK(k, random_state=0).fit_predict(frame)


def _scores(frame, y):
    methods = {"IHSK": ihsk} | {name: partial(remembered, peer) for name, peer in peers().items()}
    k = count_classes(y)
    return {name: adjusted_rand_score(y, method(frame, k)) for name, method in methods.items()}


def _by_condition(tables):
    tables, clean = list(tables), None
    for condition, spoil in CONDITIONS.items() if tables else []:
        scores = [_scores(spoil(frame), y) for _, frame, y in tables]
        means = {name: np.mean([row[name] for row in scores]) for name in scores[0]}
        clean = clean or means["IHSK"]
        yield {
            "tables": condition,
            **{name: f"{mean:.3f}" for name, mean in means.items()},
            "IHSK ÷ its clean score": f"{means['IHSK'] / clean:.0%}",
        }


def raw_public(data):
    """Mean ARI with the true k, on the public tables that the method was designed with."""
    return _by_condition(mixed.public(data))


def raw_held_out(data):
    """The same on generated tables that it was not designed with."""
    return _by_condition(held_out())


def raw_each(data):
    """ARI on each public table as it is."""
    for name, frame, y in mixed.public(data):
        cells = {method: f"{score:.2f}" for method, score in _scores(frame, y).items()}
        yield {"table": name, "k": count_classes(y), **cells}


def raw_speed(data):
    """100,000 rows by 40 mixed columns, k given."""
    frame, y = mixed.large()
    k, ready = count_classes(y), prepared(frame)
    distinct = frame.assign(**{"category 0": [f"row {i}" for i in range(len(frame))]})
    runners = {
        "one-hot k-means": partial(one_hot_k_means, ready, k),
        "IHSK": partial(ihsk, frame, k),
        "IHSK, one column of 100,000 distinct strings": partial(ihsk, distinct, k),
    }
    times = race(runners)
    frame_megabytes = frame.memory_usage(deep=True).sum() / 1e6
    for name, run in runners.items():
        yield {
            "method": name,
            "time": duration(times[name]),
            "÷ IHSK's": f"{times[name] / times['IHSK']:.2f}",
            "memory ÷ the frame's": f"{peak_megabytes(run) / frame_megabytes:.2f}",
            "ARI": f"{adjusted_rand_score(y, run()):.2f}",
        }
    if "kmodes" in peers():
        seconds, labels = timed(partial(k_prototypes, ready[:PROTOTYPE_ROWS], k, n_init=1))
        yield {
            "method": f"k-prototypes, one start, only {PROTOTYPE_ROWS:,} rows",
            "time": duration(seconds),
            "÷ IHSK's": f"{seconds / times['IHSK']:.0f}",
            "memory ÷ the frame's": "",
            "ARI": f"{adjusted_rand_score(y[:PROTOTYPE_ROWS], labels):.2f}",
        }


if __name__ == "__main__":
    main(raw_public, raw_held_out, raw_each, raw_speed)
