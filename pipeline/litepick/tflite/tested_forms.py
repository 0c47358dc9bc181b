"""Looks up the CPU paths on which a release of the runtime was shown to compute a form rightly."""

from functools import cache
from pathlib import Path

from litepick.config.runtime_names import is_at_least, is_same_release
from litepick.records.names import Delegate

ALSO_DEPENDS_ON = ("tested_forms.txt",)  # for the stages' fingerprints

TABLE = Path(__file__).with_suffix(".txt")
# These are the table's columns, from the oldest release to the one that litepick itself runs.
TESTED_RELEASES = ("TensorFlowLite 2.17", "LiteRT 1.4", "LiteRT 2.3")
NO_PATH = "neither"  # any other cell names the paths that are right, joined by a plus sign


@cache
def tested_forms() -> dict[str, dict[str, frozenset[Delegate]]]:
    """Returns, for each form and then for each tested release, the paths that compute the form rightly."""
    lines = (line for line in TABLE.read_text().splitlines() if not line.startswith("#"))
    rows = (line.split(maxsplit=len(TESTED_RELEASES)) for line in lines)
    return {
        form: {release: _paths_in(cell) for release, cell in zip(TESTED_RELEASES, cells, strict=True)}
        for *cells, form in rows
    }


def _paths_in(cell: str) -> frozenset[Delegate]:
    return frozenset(cell.split("+")) - {NO_PATH}


def right_paths(form: str, release: str) -> frozenset[Delegate]:
    """Returns the paths on which the form is taken to be right. A form that the table lacks has none.

    A release that was not tested gets the paths that are right on both the tested release before it and the one
    after it, because releases break kernels as well as mend them. Outside the tested range, the nearest one decides.
    """
    if (paths := tested_forms().get(form)) is None:
        return frozenset()
    before = [tested for tested in TESTED_RELEASES if is_at_least(release, tested)]
    if before and is_same_release(release, before[-1]):
        return paths[before[-1]]
    after = TESTED_RELEASES[len(before) :]
    return frozenset.intersection(*(paths[tested] for tested in (*before[-1:], *after[:1])))


def was_tested(form: str, release: str) -> bool:
    """Whether the form was run on this very release, so that any path that the table omits was found wrong."""
    return form in tested_forms() and any(is_same_release(release, tested) for tested in TESTED_RELEASES)


def releases_that_run(form: str) -> list[str]:
    """Returns the tested releases that compute the form rightly on at least one path, the oldest first."""
    return [release for release, paths in tested_forms().get(form, {}).items() if paths]
