"""The model, as an app uses it."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from litepick.bundle.loaders.python import Json, LoadError, Tensors
from litepick.bundle.loaders.python.detections import Detection, _detections
from litepick.bundle.loaders.python.generation import _Writer
from litepick.bundle.loaders.python.inputs import _Preparer
from litepick.bundle.loaders.python.manifest import _Shipped
from litepick.bundle.loaders.python.pictures import _upright_size
from litepick.bundle.loaders.python.start import _start_chain
from litepick.bundle.loaders.python.tuning import _Tuner
from litepick.bundle.loaders.python.tuning_state import _TuningState

if TYPE_CHECKING:
    from PIL.Image import Image

_Data: TypeAlias = "Image | str | tuple[str, str] | ArrayLike | None"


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
    true if there is no need to call `tune` again. `decode_step` is the step that writes a generator's tokens, which
    is `step` itself unless that is an accelerator. It is None for other models.
    """

    def __init__(
        self, folder: str | Path = Path(__file__).parent, *, state: str | Path | None = None, app_version: str = ""
    ) -> None:
        shipped = _Shipped(folder, state, app_version)
        self.manifest, self.labels, self.device_class = shipped.manifest, shipped.labels, shipped.device_class
        self._preparer = _Preparer(shipped.folder, self.manifest["model"])
        tuning = _TuningState(shipped)
        self.tuned = tuning.is_done
        # One thread creates, runs and closes the runtime. Some GPU drivers require that, and no runtime can serve
        # two calls at once.
        self._thread = ThreadPoolExecutor(max_workers=1)
        # `generate` holds the lock for a whole text, and its callbacks may call the model.
        self._lock, self._is_generating = threading.RLock(), False
        try:
            self._engine, skipped = self._thread.submit(_start_chain, shipped, tuning.chain()).result()
        except LoadError:
            self._thread.shutdown()
            raise
        self.skipped = [Skipped(*entry) for entry in skipped]
        self.step: Json = self._engine.step
        self.decode_step: Json | None = self._engine.decoder.step if shipped.generation else None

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

        Floats are quantized where the model needs that, and quantized outputs come back as floats. A text
        model's inputs have its full length, and the shortest signature with room for the text is run.
        """
        with self._lock:
            self._require_open()
            return self._thread.submit(self._engine.run, inputs).result()

    def prepare(self, data: _Data = None, *, rate: int | None = None, picture: "Image | None" = None) -> Tensors:
        """Turns `data` into the inputs for `run`, in the way that the samples were prepared. It is one of these:

        - a Pillow image, which may also be passed as `picture`;
        - a text, or a tuple of two texts for a model that takes a pair;
        - sound, as an array of int16 or of floats from -1 to 1, with `rate` samples per second in each channel.
        """
        return self._preparer.inputs(data if picture is None else picture, rate)

    def classify(
        self, data: _Data = None, top: int = 5, *, rate: int | None = None, picture: "Image | None" = None
    ) -> list[Label]:
        """Returns a classifier's `top` likeliest classes, best first. `prepare` describes the other arguments."""
        if isinstance(top, str):
            raise ValueError("Pass a pair of texts as one tuple: classify((first, second)).")
        return self.top_labels(self.run(self.prepare(data, rate=rate, picture=picture)), top)

    def embed(self, data: _Data, *, rate: int | None = None) -> NDArray[np.float32]:
        """Returns one vector for the whole of `data`. `prepare` describes the arguments."""
        output = self.manifest["model"].get("embedding")
        if not output:
            raise ValueError(f"The model gives no embedding. Call `{self._suitable_call()}`.")
        return self.run(self.prepare(data, rate=rate))[output].astype(np.float32).ravel()

    def detect(self, picture: "Image", min_score: float | None = None) -> "list[Detection]":
        """Returns the objects in a Pillow image, best first. The default `min_score` is the manifest's."""
        model = self.manifest["model"]
        if not model.get("detector"):
            raise ValueError(f"The model is not a detector. Call `{self._suitable_call()}`.")
        return _detections(self.run(self.prepare(picture)), model, _upright_size(picture), min_score)

    def generate(
        self,
        data: "str | ArrayLike",
        *,
        rate: int | None = None,
        max_tokens: int | None = None,
        on_text: Callable[[str], object] | None = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> str:
        """Returns the text that the model writes for a prompt, or for sound of any length. `prepare` describes sound.

        `max_tokens` lowers the manifest's limit, which holds for each window of a sound. `on_text` gets the text piece
        by piece while it is written. `cancelled` is asked before each token, and if it returns true the result is the
        text so far. Both are called on the caller's thread. Other threads' calls wait until the text is finished.
        """
        generation = self.manifest["model"].get("generation")
        if not generation:
            raise ValueError(f"The model writes no text. Call `{self._suitable_call()}`.")
        writer = _Writer(self._engine, self._thread, generation, max_tokens, on_text, cancelled)
        with self._lock:
            self._require_open()
            if self._is_generating:
                raise ValueError("The model is in the middle of a text, so a callback cannot call `generate`.")
            try:
                self._is_generating = True
                if self._preparer.takes_sound:
                    return writer.transcript(self._preparer.windows(data, rate), self._preparer.tokenizer.decode)
                return writer.text(self.prepare(data), self._preparer.tokenizer.decode)
            finally:
                self._is_generating = False

    def top_labels(self, outputs: Tensors, top: int = 5) -> list[Label]:
        """Returns the `top` likeliest classes in the outputs of `run`, best first."""
        classifier = self.manifest["model"].get("classifier")
        if not classifier or not self.labels:
            call = self._suitable_call()
            lacks_labels = not self.labels and call not in ("generate", "detect", "embed")
            advice = "Set model.labels, or call `run`." if lacks_labels else f"Call `{call}`."
            raise ValueError(f"No output has one score per label. {advice}")
        scores = outputs[classifier["output"]].astype(float).ravel().tolist()
        # A binary classifier may give only the score of its second class.
        if classifier["scores"] == "one_probability":
            scores.insert(0, 1 - scores[0])
        elif classifier["scores"] == "one_logit":
            scores.insert(0, -scores[0])
        labels = map(Label, self.labels, range(len(self.labels)), scores)
        return sorted(labels, key=lambda label: -label.score)[:top]

    def _suitable_call(self) -> str:
        calls = {"generation": "generate", "detector": "detect", "classifier": "classify", "embedding": "embed"}
        return next((call for field, call in calls.items() if self.manifest["model"].get(field)), "run")

    def _require_open(self) -> None:
        if self._engine.closed:
            raise ValueError("The model is closed.")

    def close(self) -> None:
        with self._lock:
            if not self._engine.closed:
                self._thread.submit(self._engine.close).result()
                self._thread.shutdown()

    def __enter__(self) -> "LitepickModel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
