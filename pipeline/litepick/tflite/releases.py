"""Looks up the first TensorFlow Lite release that loads each version of each op."""

from functools import cache
from pathlib import Path

ALSO_DEPENDS_ON = ("releases.txt",)  # for the stages' fingerprints

Release = tuple[int, ...]

OLDEST_RELEASE: Release = (1, 5, 0)


def first_release(op: str, version: int) -> Release:
    """Returns the oldest release that loads this version of the op.

    An op that the table lacks, such as a custom op that brings its own kernel, needs no particular release. A version
    that is newer than the table is taken to need the newest release in it.
    """
    releases = _releases_by_op().get(op)
    if releases is None:
        return OLDEST_RELEASE
    if version > len(releases):
        return max(max(known) for known in _releases_by_op().values())
    return releases[max(version, 1) - 1]


@cache
def _releases_by_op() -> dict[str, list[Release]]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {op: list(map(_parse_release, releases)) for op, *releases in rows}


def _parse_release(text: str) -> Release:
    """Turns "2.4" into (2, 4, 0), and "2.4.1" into (2, 4, 1)."""
    return (*map(int, text.split(".")), 0)[:3]
