"""Checks of parameters, with errors that give the allowed range."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.utils import check_random_state


class ParameterError(ValueError, TypeError):
    """A parameter is of the wrong type or out of range. scikit-learn's is of both kinds too."""

    def __init__(self, name: str, value: object = None, allowed: str = "") -> None:
        super().__init__(f"{name} must be {allowed}; got {value!r}." if allowed else name)


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def integer(name: str, value: Any, least: int, alternative: str = "") -> int:
    """`value`, if it is an integer of at least `least`."""
    if not (is_integer(value) and value >= least):
        raise ParameterError(name, value, f"{alternative}an integer >= {least}")
    return int(value)


def number(name: str, value: Any, low: float, high: float, brackets: str = "[]") -> float:
    """`value`, if it lies in the interval; `brackets` says which ends belong to it."""
    above = is_number(value) and (value >= low if brackets[0] == "[" else value > low)
    if not (above and (value <= high if brackets[1] == "]" else value < high)):
        raise ParameterError(name, value, f"a number in {brackets[0]}{low}, {high}{brackets[1]}")
    return float(value)


def choice(name: str, value: Any, options: Collection[str], alternative: str = "") -> str:
    """`value`, if it is one of the options."""
    if not (isinstance(value, str) and value in options):
        raise ParameterError(name, value, f"{alternative}one of {', '.join(map(repr, options))}")
    return str(value)


def flag(name: str, value: Any) -> bool:
    """`value`, if it is a Boolean."""
    if not isinstance(value, bool | np.bool_):
        raise ParameterError(name, value, "True or False")
    return bool(value)


def generator(random_state: Any) -> Generator:
    """The generator for a `random_state`. None follows `np.random.seed`, as in scikit-learn."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
    if isinstance(random_state, Generator):
        return random_state
    others = "None, a RandomState, a Generator or "
    return np.random.default_rng(integer("random_state", random_state, 0, others))
