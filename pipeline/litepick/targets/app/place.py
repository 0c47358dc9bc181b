"""Says where the test lies among an app's sources, and where its job must go to be included in the build."""

from pathlib import Path
from typing import NamedTuple

from litepick.core.errors import TargetError
from litepick.records.names import Platform


class Place(NamedTuple):
    """Where litepick's test and its job go in an app. Both paths are relative to the folder of the app's tests."""

    platform: Platform
    test: str
    job: str


PLACES: dict[Platform, Place] = {
    "android": Place("android", "java/litepick/LitepickMeasureTest.kt", "assets/litepick-job"),
    # Xcode copies a .bundle unchanged. In a plain folder it may flatten the files and compile the Core ML models.
    "ios": Place("ios", "LitepickMeasureTest.swift", "LitepickJob.bundle"),
}
# Xcode needs the job folder to exist, and this file makes Git keep it when it is otherwise empty.
KEEPER = ".gitignore"
KEEPER_TEXT = "*\n!.gitignore\n"


def place_in(folder: Path) -> Place:
    for place in PLACES.values():
        if any(folder.rglob(Path(place.test).name)):
            return place
    raise TargetError(
        f"{folder} holds no LitepickMeasureTest. Set `folder` to that of the app's tests, from the project folder, "
        "and add the test with `litepick app --test-only`."
    )
