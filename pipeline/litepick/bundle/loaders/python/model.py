"""The model, as an app uses it."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from numpy.typing import ArrayLike

from litepick.bundle.loaders.python import Json, LoadError, Tensors
from litepick.bundle.loaders.python.manifest import _Shipped
from litepick.bundle.loaders.python.pictures import _picture_values
from litepick.bundle.loaders.python.start import _start_checked
from litepick.bundle.loaders.python.tuning import _Tuner
from litepick.bundle.loaders.python.tuning_state import _TuningState

if TYPE_CHECKING:
    from PIL.Image import Image


class Skipped(NamedTuple):
    delegate: str
    reason: str


class Label(NamedTuple):
    name: str
    number: int
    score: float  # the model's own output for this class, which need not be a probability


class LitepickModel:
    """Runs the model with the first step of the chain that works on this machine. Any thread may call it.

    `folder` is the platform's folder of the bundle, or all of dist/. `state` is the folder that keeps self-check
    results, crash counts and the result of `tune`. These are forgotten when `app_version`, LiteRT or the OS changes.

    Once it is loaded, `step` is the step in use, and `skipped` says why each earlier step was not used. `tuned` is
    true if there is no need to call `tune` again.
    """

    def __init__(
        self, folder: str | Path = Path(__file__).parent, *, state: str | Path | None = None, app_version: str = ""
    ) -> None:
        shipped = _Shipped(folder, state, app_version)
        self.manifest, self.labels, self.device_class = shipped.manifest, shipped.labels, shipped.device_class
        tuning = _TuningState(shipped)
        self.tuned, chain = tuning.is_done, tuning.chain()
        self.skipped: list[Skipped] = []
        # One thread creates, runs and closes the runtime. Some GPU drivers require that, and no runtime can serve
        # two calls at once.
        self._thread = ThreadPoolExecutor(max_workers=1)
        for position, step in enumerate(chain, 1):
            try:
                self._engine = self._thread.submit(_start_checked, shipped, step, position == len(chain)).result()
            except Exception as error:  # noqa: BLE001 - whatever a runtime raises, the next step may work
                self.skipped.append(Skipped(step.get("delegate", "?"), str(error).strip() or type(error).__name__))
            else:
                self.step: Json = step
                return
        self._thread.shutdown()
        raise LoadError("No step works here. " + " ".join(f"{name}: {reason}." for name, reason in self.skipped))

    @staticmethod
    def tune(
        folder: str | Path = Path(__file__).parent,
        *,
        state: str | Path | None = None,
        app_version: str = "",
        seconds: float = 30.0,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> Json:
        """Times the chain and the trials on this machine. If one step is clearly faster, later loads use it.

        The call blocks for at most `seconds`, plus the time to finish a start or an inference that is under way. It
        ends early when `cancelled` returns true. It sends nothing anywhere, and returns a record of the timings that
        can be passed to `json.dumps`.
        """
        return _Tuner(_Shipped(folder, state, app_version), seconds, cancelled).tune()

    def run(self, inputs: Mapping[str, ArrayLike]) -> Tensors:
        """Takes the inputs by name, and returns the outputs by name.

        Floats are quantized where the model needs that, and quantized outputs come back as floats.
        """
        if self._engine.closed:
            raise ValueError("The model is closed.")
        return self._thread.submit(self._engine.run, inputs).result()

    def prepare(self, picture: "Image") -> Tensors:
        """Turns a Pillow image into the inputs for `run`.

        The picture is turned upright, and then gets the size, channel order and value range that the samples had.
        """
        spec, *other_inputs = self.manifest["model"]["inputs"]
        if other_inputs or not spec.get("image"):
            raise ValueError(
                "The manifest does not say how a picture becomes an input. Set samples.range and samples.image."
            )
        values = _picture_values(picture, spec["image"])
        if values.size != math.prod(spec["shape"]):
            raise ValueError(f"The input {spec['name']!r} {spec['shape']} takes a batch, not one picture.")
        return {spec["name"]: values.reshape(spec["shape"])}

    def classify(self, picture: "Image", top: int = 5) -> list[Label]:
        """Returns a classifier's `top` likeliest classes for a Pillow image, best first."""
        return self.top_labels(self.run(self.prepare(picture)), top)

    def top_labels(self, outputs: Tensors, top: int = 5) -> list[Label]:
        """Returns the `top` likeliest classes in the outputs of `run`, best first."""
        classifier = self.manifest["model"].get("classifier")
        if not classifier or not self.labels:
            raise ValueError("No output has one score per label. Set model.labels.")
        scores = outputs[classifier["output"]].astype(float).ravel().tolist()
        # A binary classifier may give only the score of its second class.
        if classifier["scores"] == "one_probability":
            scores.insert(0, 1 - scores[0])
        elif classifier["scores"] == "one_logit":
            scores.insert(0, -scores[0])
        labels = map(Label, self.labels, range(len(self.labels)), scores)
        return sorted(labels, key=lambda label: -label.score)[:top]

    def close(self) -> None:
        if not self._engine.closed:
            self._thread.submit(self._engine.close).result()
            self._thread.shutdown()

    def __enter__(self) -> "LitepickModel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
