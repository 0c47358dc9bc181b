"""The `coreml` stage on MobileNetV2, against the last release's, which went through TensorFlow."""

from functools import partial
from pathlib import Path

from benchmarks.corpus import mobilenet_v2
from benchmarks.line import Line
from benchmarks.projects import call, set_params
from benchmarks.timing import side_by_side
from tests.support.installs import install_release

_TURNS = 3


def run(work: Path) -> list[Line]:
    model = mobilenet_v2(work.parent)
    old = install_release("0.1.0", work / "environment")
    # The second project says that its input is a picture, so it also makes the model for Vision.
    picture = ["samples.range=[-1,1]", "samples.image.channels=rgb"]
    stages = []
    for name, program, settings in (("ours", "litepick", []), ("vision", "litepick", picture), ("old", old, [])):
        # PYTHONPATH could name this checkout.
        litepick = [program] if program != old else ["env", "-u", "PYTHONPATH", program]
        call(work, *litepick, "init", name, "--model", model.path, "--samples", str(model.samples))
        set_params(work / name, overrides=settings)
        for stage in ("configure", "convert"):
            call(work / name, *litepick, "stage", stage)
        stages.append(partial(call, work / name, *litepick, "stage", "coreml"))
    ours, with_vision, before = side_by_side(_TURNS, *stages)
    return [
        Line.ratio("The `coreml` stage on MobileNetV2 against release 0.1.0's", ours, before, "s", at_most=0.5),
        Line.ratio("The same with the model for Vision too", with_vision, before, "s", at_most=0.5),
    ]
