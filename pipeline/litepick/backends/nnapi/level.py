"""Checks whose answer depends on the Android API level."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from litepick.backends.checks import FLOAT, INT, QUANTIZED, Check, Refusal, operand, wrong_type
from litepick.backends.nnapi import MIN_API_LEVEL
from litepick.tflite.graph import Node

# NNAPI's feature levels 6 and 7 come after API 31, and have no API level of their own.
# The rules assume that a phone has them from Android 13 on, which is this API level.
ANDROID_13 = 33

UINT8 = ("uint8",)
INT8 = ("int8",)
NUMERIC = FLOAT + QUANTIZED + INT


def needs_api_level(level: int, feature: str) -> Refusal:
    return Refusal(f"{feature} needs API level {level}", f"Use NNAPI only from API level {level}.")


class Level(NamedTuple):
    """Makes checks for a phone with one API level."""

    number: int
    targets_accelerators: bool  # False if NNAPI may also use its own CPU implementation

    def since(self, level: int) -> Check:
        """Makes a check that refuses every node below API `level`."""
        return self.below(level, lambda _: False, "this op")

    def below(self, level: int, test: Callable[[Node], object], feature: str) -> Check:
        """Makes a check that requires `test` only below API `level`. `feature` names what a node that fails it uses."""
        return lambda node: None if self.number >= level or test(node) else needs_api_level(level, feature)

    def types(self, always: Sequence[str], later: dict[int, Sequence[str]], position: int = 0) -> Check:
        """Makes a check on an operand's type. `later` maps each API level to the types that it adds to `always`."""
        level_of = dict.fromkeys(always, MIN_API_LEVEL)
        level_of |= {dtype: level for level, added in later.items() for dtype in added}

        def check(node: Node) -> Refusal | None:
            tensor = operand(node, position)
            if tensor.dtype not in level_of:
                return wrong_type(tensor)
            return (
                None if self.number >= level_of[tensor.dtype] else needs_api_level(level_of[tensor.dtype], tensor.dtype)
            )

        return check
