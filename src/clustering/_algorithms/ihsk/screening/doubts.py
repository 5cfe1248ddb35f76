"""Which valleys to take for clusters, where the other columns do not settle it.

A lone column with a valley would cut every other cluster again. That is right for a grid of
clusters and wrong for postal codes, and no test tells the two apart. So the best kind of evidence
stands alone: groups of columns, then lone measurements, then clouds, then lone codes.
"""

import numpy as np

from clustering._core.types import Floats, Ints

# Postal codes, phone numbers and dates like 20220314 are whole numbers above this.
LEAST_CODE = 500
# They come in blocks. Jumps of over the first share of the range make up over the second.
LONG_JUMP, EMPTY_SHARE = 0.03, 0.75


def trusted_and_doubtful(
    values: Floats, groups: list[Ints], loners: list[Ints], has_clouds: bool
) -> tuple[list[Ints], list[Ints]]:
    """The sets of columns that are taken to hold clusters, and those that needed a guess.

    `values` is (n, d). Each of the `loners` is a set of one column.
    """

    def measured_and_coded(sets: list[Ints]) -> tuple[list[Ints], list[Ints]]:
        measured: list[Ints] = []
        coded: list[Ints] = []
        for members in sets:
            are_codes = all(_looks_like_codes(values[:, j]) for j in members)
            (coded if are_codes else measured).append(members)
        return measured, coded

    # Codes may bear out only one another, as a postal code and a phone number do.
    measured, coded = measured_and_coded(groups)
    if measured:
        return measured, coded + loners
    if coded:
        return coded, loners

    measured, coded = measured_and_coded(loners)
    if len(measured) == 1:
        return measured, coded
    if measured or has_clouds:
        return measured, loners
    return coded, loners


def _looks_like_codes(column: Floats) -> bool:
    """Whether the values are long whole numbers, in blocks with nothing between them."""
    values = np.unique(column[~np.isnan(column)])
    if values[0] <= LEAST_CODE or (values % 1).any():
        return False
    jumps = np.diff(values) / np.ptp(values)
    return bool(jumps[jumps > LONG_JUMP].sum() > EMPTY_SHARE)
