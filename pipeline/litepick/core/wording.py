"""Formats numbers and lists for sentences and tables."""

import math
import re
from collections.abc import Iterable

BYTES_PER_MB = 1_000_000
_MAX_REASON_CHARACTERS = 300

_COLOR = re.compile(r"\x1b\[[\d;]*m")
# Control characters, and the marks that reverse the direction of the text after them.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WHITESPACE = re.compile(r"[\t-\r]")


def percent(share: float, decimals: int = 1) -> str:
    """Formats 0.25 as `25%`. It never rounds a share below 1 up to 100%, or a share above 0 down to 0%."""
    if share >= 100:
        return "over 10,000%"
    rounded = round(share * 100, decimals)
    if share > 0 and rounded == 0:
        return f"<{10**-decimals:g}%"
    if share < 1 and rounded == 100:
        rounded = min(math.floor(share * 1000), 999) / 10
    return f"{rounded:z,g}%"


def percent_change(change: float) -> str:
    """Formats 0.3 as `+30%`."""
    return f"{change:+z,.0%}"


def number(value: float) -> str:
    """Formats a value with three significant digits, or as a whole number from 100 up. It never uses an exponent."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:z.9f}".rstrip("0").rstrip(".")


def ms(milliseconds: float) -> str:
    return f"{number(milliseconds)} ms"


def in_words(seconds: float) -> str:
    """Formats a duration roughly, such as `40 s`, `12 min` or `3.5 h`."""
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 3 * 3600 else f"{seconds / 3600:.1f} h"


def file_size(size: int) -> str:
    return f"{number(size / BYTES_PER_MB)} MB" if size >= BYTES_PER_MB else f"{number(size / 1000)} kB"


def listed(names: Iterable[str], most: int = 4) -> str:
    """Returns `a, b and c`, or `a, b, c and 2 more` for more than `most` names. There must be at least one name."""
    *first, last = names
    if len(first) >= most:
        first, last = first[: most - 1], f"{len(first) - most + 2} more"
    return f"{', '.join(first)} and {last}" if first else last


def short_reason(text: str) -> str:
    """Makes a library's error text fit inside a sentence: one line, of a limited length, with no full stop."""
    return " ".join(text.split())[:_MAX_REASON_CHARACTERS].rstrip(". ")


def printable(text: str) -> str:
    """Replaces control characters with `?`, so that the text is one line and holds no terminal commands."""
    return _CONTROL.sub("?", text)


def plain_line(printed: str) -> str:
    """Returns what a program or a device printed as one line, without color codes."""
    return printable(_WHITESPACE.sub(" ", _COLOR.sub("", printed)))
