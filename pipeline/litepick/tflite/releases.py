"""Which TensorFlow Lite release first loads each version of each op."""

from functools import cache
from pathlib import Path

ALSO_DEPENDS_ON = ("releases.txt",)  # for the stages' fingerprints

Release = tuple[int, ...]

OLDEST_RELEASE: Release = (1, 5, 0)


def first_release(op: str, version: int) -> Release:
    """Custom ops bring their own kernels, so they need no particular release."""
    releases = _table().get(op)
    if releases is None:
        return OLDEST_RELEASE
    if version > len(releases):
        return max(max(known) for known in _table().values())
    return releases[max(version, 1) - 1]


@cache
def _table() -> dict[str, list[Release]]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {op: [(*map(int, release.split(".")), 0)[:3] for release in releases] for op, *releases in rows}
