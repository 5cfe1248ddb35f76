import numpy as np

from clustering._algorithms.ihsk.screening.screen import screen
from tests.support import planted


def test_two_columns_are_found_among_two_hundred():
    X, _ = planted(300, 3, 2, 200)
    assert sorted(screen(X, np.zeros(202, int)).columns) == [0, 1]
