"""Plays a phone's native side for an app that holds one of the loaders.

The app's stand-ins for the vendors' classes (tests/rigs/loaders) pass every call here, where the real LiteRT runs
the real file, faults are injected, and the rules on threads and on closing are enforced.
"""

import base64
import itertools
import json
import shutil
import subprocess
import time
from dataclasses import dataclass, field

import numpy as np
from PIL import ExifTags, Image
from tokenizers import Tokenizer

from tests.support.bundles import FEATURE_PREFIX
from tests.support.runtimes import on_compiled_model, on_interpreter

_ON_CPU = ("cpu", "xnnpack")
_SPOIL = {
    "zeros": np.zeros_like,
    "garbage": lambda values: np.random.default_rng(0).normal(0, 10, values.shape).astype(values.dtype),
    "one NaN": lambda values: np.where(np.arange(values.size).reshape(values.shape) == 1, np.float32("nan"), values),
    "half precision": lambda values: values.astype(np.float16).astype(values.dtype),
}


@dataclass
class Launch:
    """What one start of the app did."""

    calls: list = field(default_factory=list)
    delegate: str | None = None
    decode_delegate: str | None = None
    options: dict | None = None
    tuned: bool | None = None
    skipped: dict = field(default_factory=dict)
    device_class: str | None = None
    labels: list | None = None
    outputs: list = field(default_factory=list)
    pictures: list = field(default_factory=list)  # for each, the prepared values and the top two labels
    answers: list = field(default_factory=list)  # to each `Question`: the result, or the message of the error
    records: list = field(default_factory=list)  # of each call of `tune`
    failure: str | None = None
    killed: bool = False

    def made(self, name):
        return [call for call in self.calls if call["call"] == name]


@dataclass
class Question:
    """One call of `classify`, `embed`, `detect` or `generate`. `data` is in the form that the Python loader takes.

    The answer to `generate` has its `text`, the streamed `pieces`, and the text or the error of any `second` call.
    """

    method: str
    data: object
    rate: int | None = None
    min_score: float | None = None
    max_tokens: int | None = None
    stream: bool = False
    cancel_after: int | None = None  # `cancelled` returns false so many times, and then true once
    at_first_piece: str | None = None  # close, interrupt, generate, or generate on another thread

    def for_the_app(self, number):
        if isinstance(self.data, Image.Image):
            data = {"picture": _picture_for_the_app(self.data, number)}
        elif isinstance(self.data, np.ndarray):
            channels = self.data.shape[1] if self.data.ndim == 2 else 1
            samples = base64.b64encode(self.data.tobytes()).decode()
            data = {self.data.dtype.name: samples, "rate": self.rate, "channels": channels}
        else:
            data = {"texts": [self.data] if isinstance(self.data, str) else self.data}
        return {name: value for name, value in vars(self).items() if name != "data"} | data


def _picture_for_the_app(picture, number):
    return {
        "rgba": base64.b64encode(picture.convert("RGBA").tobytes()).decode(),
        "width": picture.width,
        "height": picture.height,
        "orientation": picture.getexif().get(ExifTags.Base.Orientation, 1),
        "from_camera": number % 2 == 1,
    }


@dataclass
class Tuning:
    """Has the app tune while its model is open, on a clock that only the runtime's calls move.

    Tables are by delegate, and `ms` may also be by `DELEGATE SIGNATURE`. Moments count the calls since `tune` began.
    """

    ms: dict
    noise: float = 0  # the deviation of each inference's logarithm
    times: int = 1
    seconds: float = 600
    load_ms: dict = field(default_factory=dict)
    memory_mb: dict = field(default_factory=dict)
    faults: dict = field(default_factory=dict)  # as those of `launch`, from when `tune` begins
    state: dict = field(default_factory=dict)  # thermal, temperature, saving_power, cancelled, interrupted, interfering
    state_from: int = 0
    kill_at: int | None = None
    kill_delay: float | None = None  # the call is answered, and the kill comes this many seconds later


class Phone:
    """`command` starts the app in `folder`, whose state and caches last from one launch to the next."""

    def __init__(self, command, folder, device):
        self.command, self.folder, self.device = command, folder, {"app_version": 1} | device
        self.core_ml_model = None  # a .tflite that answers for the Core ML model
        self.core_ml_signature = None  # the signature of that file, if it is not the usual one
        self.core_ml_padding = 0
        self.open_on_npu = None  # takes a model and the names of the accelerators; gives what `on_interpreter` does

    def install(self, bundle):
        shutil.rmtree(self.folder / "model", ignore_errors=True)
        shutil.copytree(bundle, self.folder / "model")
        return self

    def launch(self, rows=(), faults=None, pictures=(), tuning=None, questions=(), **device):
        """`faults` gives a delegate one of `_SPOIL`, `stuck`, `full disk`, or `error|unlinked|crash in CALL`.

        With `tokenizer="right"` or `tokenizer="adds special tokens"`, the app passes a tokenizer to the loader.
        `detokenizer` is likewise `right` or `keeps special tokens`. A fault for `DELEGATE SIGNATURE` spoils only that
        signature, and one for `weight cache` only a runtime that has such a cache.
        """
        runtime = Runtime(self, rows, pictures, faults, tuning, questions=questions)
        environment = {key.upper(): str(value) for key, value in (self.device | device).items()}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(self.command, cwd=self.folder, env=environment, **pipes) as app:
            try:
                for line in app.stdout:
                    reply = runtime.answer(json.loads(line))
                    if not runtime.launch.killed or (tuning and tuning.kill_delay is not None):
                        print(json.dumps(reply), file=app.stdin, flush=True)
                    if runtime.launch.killed:
                        time.sleep((tuning and tuning.kill_delay) or 0)
                        return runtime.launch
                assert app.wait() == 0
            finally:
                app.kill()
        assert not runtime.still_open, "the app ended without closing these"
        return runtime.launch


@dataclass
class _Opened:
    """A delegate, or with `run` a model."""

    delegate: str
    thread: int | None
    run: object = None
    has_weight_cache: bool = False
    first_outputs: dict | None = None
    decode_inputs: dict = field(default_factory=dict)


class Runtime:
    """Answers the calls of one launch. Only with `side_by_side`, or in `tune`, may several steps be open at once."""

    def __init__(self, phone, rows=(), pictures=(), faults=None, tuning=None, side_by_side=False, questions=()):
        self.launch = Launch()
        self.still_open = {}
        self._phone, self._rows, self._pictures, self._faults = phone, rows, pictures, faults or {}
        self._tuning, self._side_by_side = tuning, side_by_side
        self._ids, self._random = itertools.count(), np.random.default_rng(0)
        self._moment = self._has_cache = None
        self._clock_ms = 0.0
        self._questions, self._tokenizer = questions, None

    def answer(self, call):
        self.launch.calls.append(call)
        name = call["call"]
        if name in ("create", "compile", "open"):
            call["on"] = call.get("delegate") or ("xnnpack" if call["xnnpack"] else "cpu")
        elif name in ("run", "close"):
            opened = self.still_open[call["id"]]
            call["on"] = opened.delegate
            assert call.get("thread") == opened.thread, "the runtime was used from two threads"
        reply = self._fault(call) or getattr(self, f"_on_{name}")(call) or {}
        return reply if self._moment is None else reply | {"state": self._state_after(call)}

    def _fault(self, call):
        name, fault = call["call"], self._faults.get(call.get("on"), "")
        if call.get("weight_cache"):
            fault = self._faults.get("weight cache", fault)
        if name == "create":
            self._has_cache = "cache" in call["settings"]
        if name == "open" and self._has_cache and fault == "full disk":
            return {"error": "the cache cannot be written"}
        kind, _, moment = fault.partition(" in ")
        if moment != name:
            return None
        self.launch.killed = kind == "crash"
        return {kind: f"the test broke {name}"}

    def _state_after(self, call):
        tuning, delegate = self._tuning, call.get("on")
        if call["call"] == "run":
            ms = tuning.ms.get(f"{delegate} {call['signature']}") or tuning.ms[delegate]
            self._clock_ms += ms * self._random.lognormal(0, tuning.noise)
        elif call["call"] == "open":
            self._clock_ms += tuning.load_ms.get(delegate, 0)
        memory_mb = sum(tuning.memory_mb.get(one.delegate, 0) for one in self.still_open.values() if one.run)
        state = tuning.state if self._moment >= tuning.state_from else {}
        call["clock_ms"] = self._clock_ms
        self.launch.killed |= self._moment == tuning.kill_at
        self._moment += 1
        return {"clock_ms": self._clock_ms, "memory_mb": memory_mb} | state

    def _keep(self, call, run=None):
        opened = _Opened(call["on"], call.get("thread"), run, bool(call.get("weight_cache")))
        self.still_open[number := next(self._ids)] = opened
        return {"id": number}

    def _on_create(self, call):
        assert self._side_by_side or not self.still_open, "the step before was not closed"
        return self._keep(call)

    def _on_compile(self, call):
        assert (self._phone.folder / "model" / call["file"]).exists()

    def _on_open(self, call):
        others = self.still_open.values()
        models = [one.delegate for one in others if one.run]
        is_for_decode = call["on"] in _ON_CPU and len(models) == 1 and models[0] not in _ON_CPU and self._is_generator()
        assert self._side_by_side or is_for_decode or not models, "the step before was not closed"
        if call.get("delegate") not in (None, "coreml_native"):
            assert any((one.delegate, one.thread) == (call["on"], call.get("thread")) for one in others)
        model = base64.b64decode(call["model"]) if "model" in call else self._phone.core_ml_model
        try:
            if "NPU" in call.get("accelerators", ()):
                run = self._phone.open_on_npu(model, call["accelerators"])
            elif call.get("weight_cache"):
                run = on_compiled_model(model, ["CPU"], str(self._phone.folder / call["weight_cache"]))
            else:
                run = on_compiled_model(model, ["CPU"]) if "accelerators" in call else on_interpreter(model)
        except RuntimeError as error:
            return {"error": str(error)}
        return self._keep(call, run) | {"padding": self._phone.core_ml_padding}

    def _is_generator(self):
        return bool(json.loads((self._phone.folder / "model/manifest.json").read_bytes())["model"].get("generation"))

    def _on_run(self, call):
        opened, prefix = self.still_open[call["id"]], "" if call["signature"] else FEATURE_PREFIX
        inputs = {name.removeprefix(prefix): base64.b64decode(text) for name, text in call["inputs"].items()}
        assert all(name.startswith(prefix) for name in call["inputs"])
        if call["signature"] == "decode":
            # Java's runSignature needs every input of a file's first subgraph. The inputs of any other keep their
            # values, as they do in Swift's SignatureRunner.
            inputs = opened.decode_inputs = opened.decode_inputs | inputs
        try:
            outputs = opened.run(inputs, call["signature"] or self._phone.core_ml_signature)
        except RuntimeError as error:
            return {"error": str(error)}
        opened.first_outputs = opened.first_outputs or outputs
        fault = self._faults.get(f"{opened.delegate} {call['signature']}") or self._faults.get(opened.delegate)
        fault = (opened.has_weight_cache and self._faults.get("weight cache")) or fault
        outputs = opened.first_outputs if fault == "stuck" else outputs
        spoil = _SPOIL.get(fault, np.asarray)
        return {
            "outputs": {prefix + name: base64.b64encode(spoil(values)).decode() for name, values in outputs.items()},
            "elements": {name: values.size for name, values in outputs.items()},
        }

    def _on_close(self, call):
        closed = self.still_open.pop(call["id"])
        user = self.still_open.get(call["id"] + 1)  # a delegate's model is opened straight after it
        is_in_use = not closed.run and user and user.run and user.delegate == closed.delegate
        assert not is_in_use, "a delegate must outlive its interpreter"

    def _on_tuning(self, call):
        self._side_by_side, self._moment, self._faults = True, 0, self._faults | self._tuning.faults
        return {"seconds": self._tuning.seconds}

    def _on_interfered(self, call):
        """The app has loaded and tuned a second time, in the middle of `tune`."""

    def _on_tuned(self, call):
        self.launch.records.append(json.loads(call["record"]))

    def _on_loaded(self, call):
        self.launch.delegate, self.launch.skipped = call["delegate"], dict(call["skipped"])
        self.launch.device_class, self.launch.labels = call.get("device_class"), call.get("labels")
        self.launch.options, self.launch.tuned = call.get("options"), call.get("tuned")
        self.launch.decode_delegate = call.get("decode_delegate")
        return {
            "tunings": self._tuning.times if self._tuning else 0,
            "rows": [{name: np.ravel(v).astype(float).tolist() for name, v in row.items()} for row in self._rows],
            "pictures": [_picture_for_the_app(picture, number) for number, picture in enumerate(self._pictures)],
            "questions": [question.for_the_app(number) for number, question in enumerate(self._questions)],
        }

    def _on_tokenizer_file(self, call):
        self._tokenizer = Tokenizer.from_buffer(base64.b64decode(call["content"]))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    def _on_tokenize(self, call):
        return {"ids": self._tokenizer.encode(call["text"], add_special_tokens=call["kind"] != "right").ids}

    def _on_detokenize(self, call):
        return {"text": self._tokenizer.decode(call["ids"], skip_special_tokens=call["kind"] == "right")}

    def _on_asked(self, call):
        self.launch.answers.append(call["answer"])

    def _on_classified(self, call):
        self.launch.pictures.append((np.array(call["values"]), [tuple(label) for label in call["labels"]]))

    def _on_answered(self, call):
        self.launch.outputs.append(call["outputs"])

    def _on_failed(self, call):
        self.launch.failure = call["message"]
