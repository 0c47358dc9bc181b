import numpy as np
import pytest

from litepick.accuracy.deviation import deviation

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("actual", "expected", "result"),
    [
        ([1, -5], [1, -4], (1, 4, True)),
        ([], [], (0, 0, True)),
        ([NAN, -INF, 3], [NAN, -INF, 2], (1, 2, True)),
        ([0, 3], [INF, 2], (1, 2, False)),
        ([NAN, 2], [1, 2], (INF, 2, True)),
    ],
)
def test_the_largest_error_is_measured_where_the_expected_value_is_finite(actual, expected, result):
    assert deviation(np.array(actual), np.array(expected)) == result


def test_the_euclidean_norm_counts_every_value_and_integers_do_not_wrap_around():
    assert deviation(np.array([[0, 0]], np.uint8), np.array([3, 4], np.uint8), "l2") == (5, 5, True)
