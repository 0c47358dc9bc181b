import numpy as np
import pytest

from litepick.samples.state import guess_state
from tests.support.outputs import noise, rows

X, H, C, Y = noise(5, 4), noise(5, 8, seed=1), noise(5, 8, seed=2), noise(5, 8, seed=3)
ZEROS = np.zeros((5, 8), "float32")
EARLIER = {"a": np.roll(C, 1, axis=0), "b": np.roll(H, 1, axis=0)}


@pytest.mark.parametrize(
    ("inputs", "outputs", "expected"),
    [
        ({"h_in": Y, "c_in": Y}, {"next_c": C, "next_h": H, "y": Y}, {"h_in": "next_h", "c_in": "next_c"}),
        ({"a": ZEROS, "b": ZEROS}, {"o0": Y, "o1": H, "o2": C}, {"a": "o1", "b": "o2"}),
        (EARLIER, {"o0": Y, "o1": H, "o2": C}, {"a": "o2", "b": "o1"}),
        ({"state": ZEROS}, {"newState": H, "y": Y}, {"state": "newState"}),
        ({"noisy_in": H}, {"noisy_out": Y}, {}),
        ({"hidden_states": H}, {"y": Y}, {}),
        ({"state": ZEROS}, {"y": X}, {}),
    ],
    ids=["names", "zeros", "recorded", "one name", "no state", "a transformer layer", "no such output"],
)
def test_state_is_found_by_name_by_zeros_or_as_recorded(inputs, outputs, expected):
    given = rows(x=X, **inputs)
    assert guess_state(given, rows(**outputs), given) == expected
