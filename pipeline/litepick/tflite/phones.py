"""What each kind of work costs on six real phones, as `python -m benchmarks.fit_phones` fitted it to published timings.

phones.json holds the prices, and credits the people who measured the phones.
"""

import json
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from litepick.records.names import Platform
from litepick.tflite.workload import Workload

ALSO_DEPENDS_ON = ("phones.json",)

PRICES_FILE = Path(__file__).with_suffix(".json")

FittedArithmetic = Literal["float", "int8"]


class Phone(NamedTuple):
    title: str
    platform: Platform
    has_fp16_arithmetic: bool  # whether its CPU has ARMv8.2's half-precision instructions


PHONES = {
    "a03s": Phone("Galaxy A03s", "android", has_fp16_arithmetic=False),
    "mi8se": Phone("Mi 8 SE", "android", has_fp16_arithmetic=True),
    "pixel4": Phone("Pixel 4", "android", has_fp16_arithmetic=True),
    "s10": Phone("Galaxy S10", "android", has_fp16_arithmetic=True),
    "iphone7": Phone("iPhone 7", "ios", has_fp16_arithmetic=False),
    "iphonexs": Phone("iPhone XS", "ios", has_fp16_arithmetic=True),
}


class Setup(NamedTuple):
    """One way in which the published timings were taken."""

    phone: str
    threads: int | None  # on the fastest cores, or None for the GPU
    arithmetic: FittedArithmetic


class Fit(NamedTuple):
    nanoseconds: Workload  # the price of each kind of work
    # The measured time divided by the estimate lay between these for most models of families that the fit left out.
    low: float
    high: float


@cache
def fits() -> dict[Setup, Fit]:
    return {
        Setup(entry["phone"], entry["threads"], entry["arithmetic"]): Fit(
            Workload(**entry["nanoseconds"]), entry["low"], entry["high"]
        )
        for entry in json.loads(PRICES_FILE.read_bytes())["fits"]
    }
