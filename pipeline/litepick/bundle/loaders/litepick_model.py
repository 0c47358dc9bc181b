"""Runs the model that the manifest.json beside this file describes. Needs only ai-edge-litert and numpy.

    with LitepickModel("path/to/dist/linux") as model:
        print(model.step["delegate"], model.skipped)
        outputs = model.run({"image": image})
        best = model.classify(PIL.Image.open("cat.jpg"))[0]  # where the manifest describes a picture and has labels
    LitepickModel.tune("path/to/dist/linux")  # optional: later loads take the fastest step

Written by litepick, and the same for every model.
"""

import fcntl
import hashlib
import io
import json
import math
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

Json = dict[str, Any]
Tensors = dict[str, NDArray[Any]]

_SCHEMA_VERSION = 1
_MOST_CRASHES = 2
_BITS_PER_SAMPLE, _PHOTOMETRIC, _MAX_SAMPLE_VALUE = 258, 262, 281  # TIFF tags
_UNSTATED_DEPTH = (
    "The picture stores 16 bits and uses at most 14, so its white level is unknown. "
    "Scale it to 8 bits or to the full 16."
)
_DEVICE_TREE_MODEL = Path("/proc/device-tree/model")
_SYS = Path("/sys")
_OPTIONS_OF = {
    "cpu": {"threads"},
    "xnnpack": {"threads", "allow_fp16"},
    "gpu": {"threads", "allow_fp16", "sustained_speed"},
}
_NO_SWITCH = {("xnnpack", "allow_fp16"), ("gpu", "sustained_speed")}  # LiteRT's Python API leaves these off

_MOST_ROUNDS = 20
_FEWEST_ROUNDS = 7  # with fewer, winning every one could be luck
_ROUNDS_TO_JUDGE_A_LOSER = 3
_LONGEST_TURN_SECONDS = 0.25
_MOST_RUNS_PER_TURN = 50
_WINNING_RATIO = 0.9  # two starts of one step can differ by several percent
_MOST_TIMEOUTS = 3  # then it counts as tuned, or an app would spend that time at every start
_MOST_CRASHES_OF_A_CHAIN_STEP = 3  # these are known to work, so a crash is likelier to be a kill


class LoadError(Exception):
    """The manifest cannot be used, or no step of its chain works."""


class Skipped(NamedTuple):
    delegate: str
    reason: str


class Label(NamedTuple):
    name: str
    number: int
    score: float  # the model's own output for that class


class LitepickModel:
    """The first step of the chain that works here. `step` is that step; `skipped` says why earlier ones did not.

    `folder` is the platform's folder or all of dist/. `state` keeps self-check results, crash counts and what
    `tune` found, which lapse with a new `app_version` or a new LiteRT. `tuned` says whether `tune` is done.
    """

    def __init__(
        self, folder: str | Path = Path(__file__).parent, *, state: str | Path | None = None, app_version: str = ""
    ) -> None:
        shipped = _Shipped(folder, state, app_version)
        self.manifest, self.labels, self.device_class = shipped.manifest, shipped.labels, shipped.device_class
        tuning = _TuningState(shipped)
        self.tuned, chain = tuning.finished or tuning.timeouts >= _MOST_TIMEOUTS, tuning.chain()
        self.skipped: list[Skipped] = []
        # One thread creates, runs and closes the runtime: GPU drivers may insist, and no runtime takes two at once.
        self._thread = ThreadPoolExecutor(max_workers=1)
        for position, step in enumerate(chain, 1):
            try:
                self._engine = self._thread.submit(shipped.start_checked, step, position == len(chain)).result()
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
        """Times the chain and the manifest's trials on this machine, and stores a clear winner for later loads.

        It blocks for `seconds` at most, plus a start or an inference that is under way, and ends early when
        `cancelled` says so. Returns a record that `json.dumps` takes, and sends nothing.
        """
        return _Tuner(_Shipped(folder, state, app_version), seconds, cancelled).tune()

    def run(self, inputs: Mapping[str, ArrayLike]) -> Tensors:
        """By name. Floats are quantized where the model needs that, and quantized outputs come back as floats."""
        if self._engine.closed:
            raise ValueError("The model is closed.")
        return self._thread.submit(self._engine.run, inputs).result()

    def prepare(self, picture: "Image") -> Tensors:
        """A Pillow image as `run` takes it: upright, and resized, ordered and scaled as the samples were."""
        spec, *others = self.manifest["model"]["inputs"]
        if others or not spec.get("image"):
            raise ValueError(
                "The manifest does not say how a picture becomes an input. Set samples.range and samples.image."
            )
        values = _picture_values(picture, spec["image"])
        if values.size != math.prod(spec["shape"]):
            raise ValueError(f"The input {spec['name']!r} {spec['shape']} takes a batch, not one picture.")
        return {spec["name"]: values.reshape(spec["shape"])}

    def classify(self, picture: "Image", top: int = 5) -> list[Label]:
        """A classifier's likeliest classes for a Pillow image, best first."""
        return self.top_labels(self.run(self.prepare(picture)), top)

    def top_labels(self, outputs: Tensors, top: int = 5) -> list[Label]:
        """The likeliest classes in what `run` returned, best first."""
        classifier = self.manifest["model"].get("classifier")
        if not classifier or not self.labels:
            raise ValueError("No output has one score per label. Set model.labels.")
        values = outputs[classifier["output"]].astype(float).ravel().tolist()
        other_class = {"one_probability": [1 - values[0]], "one_logit": [-values[0]]}.get(classifier["scores"], [])
        labels = map(Label, self.labels, range(len(self.labels)), other_class + values)
        return sorted(labels, key=lambda label: -label.score)[:top]

    def close(self) -> None:
        if not self._engine.closed:
            self._thread.submit(self._engine.close).result()
            self._thread.shutdown()

    def __enter__(self) -> "LitepickModel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Shipped:
    """The manifest as it applies to this machine, and the files beside it."""

    def __init__(self, folder: str | Path, state: str | Path | None, app_version: str) -> None:
        self._folder, self._app_version = Path(folder), app_version
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - Path's can raise
        self._state = Path(state or Path(cache, "litepick", "steps"))
        file = self._folder / "manifest.json"
        try:
            self.manifest = _read_manifest(file)
            self.labels: list[str] | None = self.manifest["model"].get("labels")
            self.plan, matched = _plan_and_class(self.manifest)
            self.device_class: str | None = matched["name"] if matched else None
            self.chain: list[Json] = (matched or self.plan)["chain"]
            # A class never takes the platform's trials: one of them may be denied on its machines.
            self.trials: list[Json] = (matched or self.plan).get("trials") or []
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise LoadError(f"Cannot read {file} as a litepick manifest: {error!r}") from error

    def supported(self, step: Json) -> Json:
        """The step's artifact, if this loader can run the step exactly as it was judged."""
        _refuse_unless_supported(step)
        artifact: Json = self.manifest["artifacts"][step["artifact"]]
        if hashlib.sha256((file := self._folder / artifact["path"]).read_bytes()).hexdigest() != artifact["sha256"]:
            raise LoadError(f"{file} does not have the manifest's hash")
        return artifact

    def start(self, step: Json, artifact: Json) -> "_Engine":
        return _Engine(self._folder / artifact["path"], artifact, self.manifest["model"], step)

    def start_checked(self, step: Json, is_last: bool) -> "_Engine":
        """With the self-check and the crash guard."""
        artifact = self.supported(step)
        with closing(_History(self.history_file(step, artifact), lock=True)) as history:
            # Being killed during start-up counts as a crash, so a ban on the last step could strand the app.
            if history.ban and not is_last:
                raise LoadError(history.ban)
            with history.attempt():
                engine = self.start(step, artifact)
                history.miss = None if history.checked else engine.self_check()
                if history.miss:
                    engine.close()
                    raise LoadError(history.miss)
                history.checked = True
                return engine

    def history_file(self, step: Json, artifact: Json) -> Path:
        return self.state_file(artifact["sha256"], artifact.get("self_check"), step["delegate"], step["options"])

    def state_file(self, *subject: Any) -> Path:
        """What is kept there lapses with the OS, LiteRT and the app's version."""
        litert = None
        with suppress(ImportError):  # each step will say so
            import ai_edge_litert

            litert = ai_edge_litert.__version__
        key = [*subject, [platform.platform(), litert, self._app_version]]
        return self._state / hashlib.sha256(json.dumps(key).encode()).hexdigest()


def _read_manifest(file: Path) -> Json:
    manifest: Json = json.loads(file.read_bytes())
    if (version := manifest["schema_version"]) != _SCHEMA_VERSION:
        raise LoadError(
            f"{file} has schema version {version}, and this loader reads version {_SCHEMA_VERSION}. "
            "Use the loader that came with it."
        )
    return manifest


def _plan_and_class(manifest: Json) -> tuple[Json, Json | None]:
    plan = manifest["platforms"].get(name := _platform_name())
    if plan is None:
        raise LoadError(f"The manifest has no plan for {name}. Add {name} to `platforms` in params.yaml.")
    for device_class in plan.get("device_classes", []):
        if all(_holds(key, wanted) for key, wanted in device_class["match"].items()):
            return plan, device_class
    return plan, None


def _platform_name() -> str:
    return "macos" if sys.platform == "darwin" else sys.platform


def _holds(condition: str, wanted: Any) -> bool:
    """For both a class's `match` and a step's `requires`. What this loader does not know does not hold."""
    if condition == "model":
        return _machine_model().casefold() in [name.casefold() for name in wanted]
    return condition == "native_api" and wanted is False


def _machine_model() -> str:
    """Such as `Raspberry Pi 5 Model B Rev 1.0` or `Mac14,2`. A PC has none."""
    if sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "hw.model"], text=True).strip()
    return _DEVICE_TREE_MODEL.read_text().strip("\0 \n") if _DEVICE_TREE_MODEL.exists() else ""


def _printed(*command: str) -> list[str]:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(command, text=True, timeout=5).split()
    return []


def _is_hot() -> bool:
    if sys.platform == "darwin":  # 0 is nominal and 1 moderate
        return _printed("/usr/bin/notifyutil", "-g", "com.apple.system.thermalpressurelevel")[1:] > ["1"]
    for trip in _SYS.glob("class/thermal/thermal_zone*/trip_point_*_type"):
        with suppress(OSError, ValueError):
            limit = int(trip.with_name(trip.name.replace("type", "temp")).read_text())
            # At a passive trip point the kernel slows the processor; an active one only starts a fan.
            if trip.read_text().strip() != "active" and 0 < limit <= int(trip.with_name("temp").read_text()):
                return True
    return False


def _is_saving_power() -> bool:
    if sys.platform == "darwin":
        return "powermode 1" in " ".join(_printed("/usr/bin/pmset", "-g"))  # `lowpowermode` on most Macs
    with suppress(OSError):
        return (_SYS / "firmware/acpi/platform_profile").read_text().strip() == "low-power"
    return False


def _memory_mb() -> float:
    """What the whole process holds."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    return sum(map(int, _printed("/bin/ps", "-o", "rss=", "-p", str(os.getpid())))) / 2**10


def _refuse_unless_supported(step: Json) -> None:
    if step["delegate"] not in _OPTIONS_OF:
        raise LoadError("this loader has no such delegate")
    for condition, wanted in step.get("requires", {}).items():
        if not _holds(condition, wanted):
            raise LoadError(f"it requires {condition}={wanted}")
    for option, value in step["options"].items():
        if option not in _OPTIONS_OF[step["delegate"]] or (value and (step["delegate"], option) in _NO_SWITCH):
            raise LoadError(f"this loader cannot apply {option}={value}")


class _Engine:
    """One open runtime, with the conversions between real values and what the file's tensors hold."""

    def __init__(self, file: Path, artifact: Json, model: Json, step: Json) -> None:
        self._cases, self._stateful = artifact.get("self_check", []), model.get("stateful")
        self._inputs = {spec["name"]: spec for spec in artifact["inputs"]}
        self._outputs = {spec["name"]: spec for spec in artifact["outputs"]}
        open_runtime = _open_gpu if step["delegate"] == "gpu" else _open_interpreter
        self._open: Callable[[], Callable[[Tensors], Tensors]] = lambda: open_runtime(file, model["signature"], step)
        self._invoke: Callable[[Tensors], Tensors] | None = self._open()

    @property
    def closed(self) -> bool:
        return self._invoke is None

    def run(self, inputs: Mapping[str, ArrayLike]) -> Tensors:
        assert self._invoke is not None
        if not isinstance(inputs, Mapping):
            raise TypeError(f"Pass a dict by input name. The model's inputs are {list(self._inputs)}.")
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"The model's inputs are {list(self._inputs)}, not {list(inputs)}.")
        outputs = self._invoke({name: quantize(inputs[name], spec) for name, spec in self._inputs.items()})
        return {name: _dequantize(outputs[name], spec) for name, spec in self._outputs.items()}

    def self_check(self) -> str | None:
        """How the step misses its self-check, or None."""
        for case in self._cases:
            if miss := self_check_miss(case, list(self._inputs.values()), self.run):
                return miss
            if self._stateful:  # only a new interpreter is sure to have forgotten the case
                self.close()
                self._invoke = self._open()
        return None

    def sample_inputs(self) -> Tensors:
        """Inputs that the model is known to take, or else zeros, as the file holds them."""
        if not self._cases:
            return {name: np.zeros(spec["shape"], spec["dtype"]) for name, spec in self._inputs.items()}
        patterns = self._cases[0]["inputs"]
        return {name: quantize(pattern_values(patterns[name], s["shape"]), s) for name, s in self._inputs.items()}

    def time(self, inputs: Tensors, seconds: float, stop: Callable[[], bool]) -> list[float]:
        """Each inference of one turn, in ms."""
        assert self._invoke is not None
        samples: list[float] = []
        end = time.perf_counter() + seconds
        while len(samples) < _MOST_RUNS_PER_TURN and (not samples or time.perf_counter() < end) and not stop():
            began = time.perf_counter()
            self._invoke(inputs)
            samples.append(1000 * (time.perf_counter() - began))
        return samples

    def close(self) -> None:
        self._invoke = None  # LiteRT frees its objects with their last reference


def _open_interpreter(file: Path, signature: str, step: Json) -> Callable[[Tensors], Tensors]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    plain = step["delegate"] == "cpu"
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if plain else OpResolverType.AUTO
    interpreter = Interpreter(str(file), num_threads=step["options"]["threads"], experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    runner = interpreter.get_signature_runner(signature)
    return lambda inputs: dict(runner(**inputs))


def _open_gpu(file: Path, signature: str, step: Json) -> Callable[[Tensors], Tensors]:
    from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, GpuOptions, HardwareAccelerator, Options

    options = Options(
        HardwareAccelerator.GPU | HardwareAccelerator.CPU,
        cpu_options=CpuOptions(num_threads=step["options"]["threads"]),
        gpu_options=GpuOptions(enforce_f32=not step["options"]["allow_fp16"]),
    )
    model = CompiledModel.from_file(str(file), options=options)
    outputs = model.get_output_tensor_details(signature)
    sources = {
        name: model.create_input_buffer_by_name(signature, name) for name in model.get_input_tensor_details(signature)
    }
    sinks = {name: model.create_output_buffer_by_name(signature, name) for name in outputs}

    def invoke(inputs: Tensors) -> Tensors:
        for name, values in inputs.items():
            sources[name].write(values)
        model.run_by_name(signature, sources, sinks)
        return {
            name: sinks[name].read(math.prod(tensor["shape"]), np.dtype(tensor["dtype"])).reshape(tensor["shape"])
            for name, tensor in outputs.items()
        }

    return invoke


def quantize(values: ArrayLike, spec: Json) -> NDArray[Any]:
    """Values as the input holds them. Integers count as quantized already. The batch axis may be left out."""
    array, dtype, quantization = np.asarray(values), np.dtype(spec["dtype"]), spec.get("quantization")
    if spec["shape"] not in ([*array.shape], [1, *array.shape]):
        raise ValueError(f"The input {spec['name']!r} has the shape {spec['shape']}, not {[*array.shape]}.")
    if array.dtype.kind == "f" and dtype.kind != "f":
        array = np.rint(array / quantization["scale"]) + quantization["zero_point"] if quantization else np.rint(array)
        if dtype.kind != "b":
            array = np.clip(array, np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
    elif array.dtype.kind in "iu" and dtype.kind in "iu" and np.any(array.astype(dtype) != array):
        raise ValueError(f"The input {spec['name']!r} is {dtype}, which cannot hold {array.min()} to {array.max()}.")
    return np.asarray(array, dtype, order="C").reshape(spec["shape"])


def _dequantize(values: NDArray[Any], spec: Json) -> NDArray[Any]:
    if quantization := spec.get("quantization"):
        return np.asarray((values.astype(np.float32) - quantization["zero_point"]) * quantization["scale"], np.float32)
    return values


def _picture_values(picture: "Image", image: Json) -> NDArray[np.float32]:
    from PIL import Image, ImageOps

    picture = _as_shown(picture, keep_alpha=image["channels"] == "rgba")
    mode = {"grey": "L", "rgb": "RGB", "bgr": "RGB", "rgba": "RGBA"}[image["channels"]]
    resizers: dict[str, Callable[..., Any]] = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}
    size = image["width"], image["height"]
    pixels = np.atleast_3d(resizers[image["resize"]](picture.convert(mode), size, Image.Resampling.BILINEAR))
    pixels = pixels[..., ::-1] if image["channels"] == "bgr" else pixels
    black, white = image["range"]
    values = (black + (white - black) / 255 * pixels - (image["mean"] or 0)) / (image["std"] or 1)
    return np.asarray(values.transpose(2, 0, 1) if image["layout"] == "nchw" else values, np.float32)


def _as_shown(picture: "Image", *, keep_alpha: bool) -> "Image":
    """Upright, in the mode RGB, or RGBA with `keep_alpha`. Raises `ValueError` if its white level is unknown."""
    from PIL import ImageOps

    # Loading or copying a picture drops what its file says of its depth.
    tags = dict(getattr(picture, "tag_v2", {}))
    is_deep = 16 in tags.get(_BITS_PER_SAMPLE, ()) or any(
        ";16B" in str(tile[3]) for tile in getattr(picture, "tile", ())
    )
    states_depth = picture.format == "PPM"  # which Pillow scales by the maximum in its header
    picture = ImageOps.exif_transpose(picture)
    if picture.mode == "F" or picture.mode.startswith("I"):
        picture, is_deep = _grey_in_8_bits(picture, tags, states_depth), False
    elif picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        from PIL import ImageCms

        screen = ImageCms.createProfile("sRGB")
        with suppress(ImageCms.PyCMSError):  # a viewer passes over a damaged profile too
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), screen, outputMode="RGB") or picture
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    shown = _on_a_background(picture) if picture.mode == "RGBA" else picture
    # Of 16-bit colours Pillow keeps the upper 8 bits.
    if is_deep and not states_depth and np.asarray(shown).max() < 64:
        raise ValueError(_UNSTATED_DEPTH)
    return picture.convert("RGBA") if keep_alpha else shown


def _grey_in_8_bits(picture: "Image", tags: dict[int, Any], states_depth: bool) -> "Image":
    from PIL import Image

    values = np.asarray(picture)
    if picture.mode == "F":
        white = 1
    else:
        white = min(2 ** max(tags.get(_BITS_PER_SAMPLE, (16,))) - 1, max(tags.get(_MAX_SAMPLE_VALUE, (65535,))))
    if not (values.min() >= -0.01 * white and values.max() <= 1.01 * white):
        raise ValueError(
            f"The picture's values are not all within 0 to {white}, so its white level is unknown. Scale it to 8 bits."
        )
    # Cameras and scanners put 10, 12 or 14 bits in a 16-bit file. Multiples of 257 are 8 bits at full scale.
    if white == 65535 and not states_depth and values.max() < 2**14 and (values % 257).any():
        raise ValueError(_UNSTATED_DEPTH)
    levels = np.round(values.clip(0, white) * (255 / white)).astype(np.uint8)
    grey = Image.fromarray(255 - levels if tags.get(_PHOTOMETRIC) == 0 else levels)
    if "transparency" in picture.info:
        grey.putalpha(Image.fromarray(values != picture.info["transparency"]))
    return grey


def _on_a_background(picture: "Image") -> "Image":
    """The background is white, or black for a drawing that is all white itself and would vanish."""
    from PIL import Image

    on_white, on_black = (
        Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture).convert("RGB")
        for colour in ("white", "black")
    )
    return on_black if np.asarray(on_white).min() >= 240 and np.asarray(on_black).max() >= 128 else on_white


def pattern_values(pattern: Json, shape: list[int]) -> NDArray[np.float32]:
    """A self-check's input. Every loader computes the same values."""
    mixed = (np.arange(math.prod(pattern["grid"]), dtype=np.uint32) + np.uint32(pattern["seed"])) * np.uint32(
        0x9E3779B1
    )
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x85EBCA77)
    unit = (mixed ^ (mixed >> 13)) / 2**32
    cells = (pattern["low"] + (pattern["high"] - pattern["low"]) * unit).reshape(pattern["grid"])
    cells = np.rint(cells) if pattern.get("whole") else cells
    stretch = [np.arange(size) * count // size for size, count in zip(shape, pattern["grid"], strict=True)]
    return np.asarray(cells[np.ix_(*stretch)], np.float32)


def self_check_miss(case: Json, inputs: list[Json], run: Callable[[Tensors], Tensors]) -> str | None:
    """How `run` misses one case of a self-check, or None."""
    outputs = run({spec["name"]: pattern_values(case["inputs"][spec["name"]], spec["shape"]) for spec in inputs})
    for name, expected in case["outputs"].items():
        values = outputs[name].astype(np.float64).ravel()
        if not np.isfinite(values).all():
            return f"the self-check got values that are not finite in {name}"
        error = math.sqrt(np.mean((values[expected["positions"]] - expected["values"]) ** 2))
        if error > expected["tolerance"]:
            return f"the self-check missed {name} by {error:.3g}; the tolerance is {expected['tolerance']}"
    return None


class _History:
    """What earlier starts found out about one step, with one model file, on one version of the OS and the app."""

    def __init__(self, file: Path, *, lock: bool) -> None:
        """Without the lock it can only be read."""
        self.crashes, self.checked = 0, False
        self.miss: str | None = None
        self._file: int | None = None
        # With a read-only disk or a damaged file there is no memory, but there must still be a model.
        with suppress(OSError, ValueError, TypeError):
            if lock:
                file.parent.mkdir(parents=True, exist_ok=True)
                self._file = os.open(file, os.O_RDWR | os.O_CREAT, 0o644)
                # A server's workers start together, and must not count each other as crashes.
                fcntl.flock(self._file, fcntl.LOCK_EX)
            crashes, checked, miss = json.loads(file.read_bytes())
            self.crashes, self.checked, self.miss = int(crashes), checked, miss

    @property
    def ban(self) -> str | None:
        crashed = f"it ended the process {self.crashes} times during start-up"
        return self.miss or (crashed if self.crashes >= _MOST_CRASHES else None)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Counts as a crash, on disk, until the block is left."""
        self._save(self.crashes + 1)
        try:
            yield
        finally:
            self._save(0)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)

    def _save(self, crashes: int) -> None:
        if self._file is not None:
            with suppress(OSError):
                text = json.dumps([crashes, self.checked, self.miss]).encode()
                os.ftruncate(self._file, os.pwrite(self._file, text, 0))
                os.fsync(self._file)


class _TuningState:
    """What `tune` remembers. Steps are numbered through the chain and then the trials.

    Only `tune` writes this file and it writes no other, so neither its crashes nor its locks can reach a load.
    """

    def __init__(self, shipped: _Shipped) -> None:
        self._shipped, self.file = shipped, shipped.state_file("tuning", shipped.manifest, shipped.device_class)
        self.finished, self.timeouts, self.winner, self.beaten = False, 0, None, None
        self.crashes: list[int] = []  # a step's number for each time that the process died in it
        with suppress(OSError, ValueError, TypeError):
            finished, timeouts, self.winner, self.beaten, crashes, running = json.loads(self.file.read_bytes())
            self.finished, self.timeouts = finished is True, int(timeouts)
            self.crashes = [n for n in [*crashes, running] if type(n) is int]

    def chain(self) -> list[Json]:
        """The winner goes just ahead of the step it beat: an earlier one, if it works again, was never its rival."""
        chain, steps = self._shipped.chain, self._shipped.chain + self._shipped.trials
        if type(self.winner) is not int or type(self.beaten) is not int or not 0 <= self.beaten < len(chain):
            return chain
        return chain[: self.beaten] + steps[self.winner : self.winner + 1] + chain[self.beaten :]

    def save(self, running: int | None = None) -> bool:
        """Until the next save, the death of the process counts against `running`."""
        with suppress(OSError):
            with (draft := self.file.with_suffix(".draft")).open("w") as file:
                json.dump([self.finished, self.timeouts, self.winner, self.beaten, self.crashes, running], file)
                file.flush()
                os.fsync(file.fileno())  # a driver may take the whole machine down
            draft.replace(self.file)
            return True
        return False


@dataclass(eq=False)
class _Contender:
    number: int
    step: Json
    outcome: str = "not_tried"
    engine: _Engine | None = None
    inputs: Tensors = field(default_factory=dict)
    load_ms: float | None = None
    rounds: list[float] = field(default_factory=list)

    def beats(self, leader: "_Contender") -> bool:
        """A sign test on the rounds that the two ran side by side, at about one chance in a hundred."""
        wins = [ours < _WINNING_RATIO * theirs for ours, theirs in zip(self.rounds, leader.rounds, strict=False)]
        return len(wins) >= _FEWEST_ROUNDS and sum(wins) >= len(wins) / 2 + 1.25 * math.sqrt(len(wins))

    def is_far_behind(self, leader: "_Contender") -> bool:
        ratio = 3 if len(self.rounds) < _ROUNDS_TO_JUDGE_A_LOSER else 1.5
        return min(self.rounds) > ratio * statistics.median(leader.rounds)


class _Tuner:
    def __init__(self, shipped: _Shipped, seconds: float, cancelled: Callable[[], bool]) -> None:
        self._shipped, self._seconds, self._cancelled, self._was_cancelled = shipped, seconds, cancelled, False
        self._deadline = time.perf_counter() + seconds
        self._all = [_Contender(*numbered) for numbered in enumerate(shipped.chain + shipped.trials)]
        self._budgets = {name: limit for name, limit in (shipped.plan.get("budgets") or {}).items() if limit}
        self._state = _TuningState(shipped)
        self._winner: int | None = None

    @property
    def _open(self) -> list[_Contender]:
        return [one for one in self._all if one.engine]

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.perf_counter()

    def tune(self) -> Json:
        if reason := self._interruption():
            return self._record(reason)
        try:
            self._state.file.parent.mkdir(parents=True, exist_ok=True)
            with self._state.file.with_name("tuning.lock").open("a") as lock:
                # Two at once would slow each other, and count each other as crashes.
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._state = _TuningState(self._shipped)  # as the last holder of the lock left it
                # Where nothing can be saved, a crash would come back at every call.
                outcome = self._race() if self._state.save() else "failed"
                if outcome == "out_of_time":
                    self._state.timeouts += 1
                    self._state.save()
                return self._record(outcome)
        except OSError as error:
            return self._record("busy" if isinstance(error, BlockingIOError) else "failed")

    def _race(self) -> str:
        chain, trials = self._all[: len(self._shipped.chain)], self._all[len(self._shipped.chain) :]
        try:
            for leader in chain:  # the step that a load takes without tuning
                if reason := self._interruption():
                    return reason
                if self._start(leader, is_rival=False):
                    break
            else:
                return "failed"
            for rival in trials + chain[leader.number + 1 :]:  # the rest of the chain is slower as a rule
                if reason := self._interruption():
                    return reason
                if len(self._open) == 1 or self._seconds_left > self._seconds / 2:  # the other half is for rounds
                    self._start(rival, is_rival=True)
            ending = self._time_rounds(leader)
        finally:
            for one in self._open:
                self._close(one)
            sound = {one.number for one in self._all if one.outcome == "ok"}
            self._state.crashes = [number for number in self._state.crashes if number not in sound]
            self._state.save()
        return ending or self._decide(leader)

    def _start(self, one: _Contender, is_rival: bool) -> bool:
        one.outcome = "unavailable"
        with self._guarded(one):
            artifact = self._shipped.supported(one.step)
            if obstacle := self._obstacle(one, artifact, is_rival):
                one.outcome = obstacle
                return False
            memory_before, began = _memory_mb(), time.perf_counter()
            one.engine = self._shipped.start(one.step, artifact)
            one.load_ms = 1000 * (time.perf_counter() - began)
            miss, one.inputs = one.engine.self_check(), one.engine.sample_inputs()
            used = {"load_ms": one.load_ms, "memory_mb": _memory_mb() - memory_before}
            is_over = any(amount > self._budgets.get(name, math.inf) for name, amount in used.items())
            one.outcome = "inaccurate" if miss else "over_budget" if is_rival and is_over else "ok"
        if one.outcome != "ok":
            self._close(one)
        return one.outcome == "ok"

    def _obstacle(self, one: _Contender, artifact: Json, is_rival: bool) -> str | None:
        last = len(self._shipped.chain) - 1
        history = _History(self._shipped.history_file(one.step, artifact), lock=False)
        if history.ban and one.number != last:
            return "inaccurate" if history.miss else "crashed"
        if self._state.crashes.count(one.number) >= (_MOST_CRASHES_OF_A_CHAIN_STEP if one.number <= last else 1):
            return "crashed"
        return "unchecked" if is_rival and not artifact.get("self_check") else None

    def _time_rounds(self, leader: _Contender) -> str | None:
        """Why there is no result, or None."""
        turn_seconds = min(_LONGEST_TURN_SECONDS, self._seconds / (2 * _MOST_ROUNDS * len(self._open)))
        for number in range(_MOST_ROUNDS):
            if len(self._open) == 1 and number >= _ROUNDS_TO_JUDGE_A_LOSER:
                break
            first = number % len(self._open)  # each round begins one further on, so that drift falls on all alike
            for one in self._open[first:] + self._open[:first]:
                if reason := self._interruption():
                    return None if reason == "out_of_time" and number >= _FEWEST_ROUNDS else reason
                self._take_turn(one, turn_seconds)
            if not leader.engine:
                return "failed"
            if self._is_cancelled():
                return "cancelled"
            self._drop_losers(leader, _FEWEST_ROUNDS - number - 1, turn_seconds)
        return None

    def _drop_losers(self, leader: _Contender, rounds_due: int, turn_seconds: float) -> None:
        """Those far behind, and the slowest for as long as the rounds that a result needs would not fit."""
        rivals = [one for one in self._open if one is not leader]
        for one in sorted(rivals, key=lambda one: -statistics.median(one.rounds)):
            round_seconds = sum(turn_seconds + statistics.median(other.rounds) / 1000 for other in self._open)
            is_crowded = len(self._open) > 2 and rounds_due > 0 and rounds_due * round_seconds > self._seconds_left
            if is_crowded or one.is_far_behind(leader):
                self._close(one)

    def _take_turn(self, one: _Contender, seconds: float) -> None:
        assert one.engine
        one.outcome = "failed"
        with self._guarded(one):
            if samples := one.engine.time(one.inputs, seconds, self._is_cancelled):
                one.rounds.append(statistics.median(samples))
            one.outcome = "ok"
        if one.outcome != "ok":
            self._close(one)

    def _decide(self, leader: _Contender) -> str:
        is_enough = statistics.median(leader.rounds) <= self._budgets.get("enough_ms", -math.inf)
        faster = [one for one in self._all if not is_enough and one.outcome == "ok" and one.beats(leader)]
        best = min(faster, key=lambda one: statistics.median(one.rounds)).number if faster else None
        self._state.finished, self._state.winner, self._state.beaten = True, best, leader.number
        if not self._state.save():
            return "failed"
        self._winner = best
        return "adopted" if faster else "kept"

    def _is_cancelled(self) -> bool:
        self._was_cancelled = self._was_cancelled or self._cancelled()
        return self._was_cancelled

    def _interruption(self) -> str | None:
        if self._is_cancelled():
            return "cancelled"
        if _is_hot():
            return "hot"
        if _is_saving_power():
            return "power_saving"
        return "out_of_time" if self._seconds_left <= 0 else None

    @contextmanager
    def _guarded(self, one: _Contender) -> Iterator[None]:
        """An error ends only the block. If the process dies in it, that counts against this step alone."""
        self._state.save(running=one.number)
        with suppress(Exception):
            yield

    def _close(self, one: _Contender) -> None:
        if one.engine:
            with self._guarded(one):
                one.engine.close()
            one.engine = None

    def _record(self, outcome: str) -> Json:
        """No message goes in: a runtime's can hold paths."""
        manifest = self._shipped.manifest
        steps = [
            {key: one.step.get(key) for key in ("delegate", "artifact", "options")}
            | {
                "sha256": manifest["artifacts"].get(one.step.get("artifact"), {}).get("sha256"),
                "outcome": one.outcome,
                "rounds_ms": [round(ms, 4) for ms in one.rounds],
                "load_ms": one.load_ms and round(one.load_ms, 4),
            }
            for one in self._all
        ]
        return {
            "litepick_tuning": 1,
            "outcome": outcome,
            "source_sha256": manifest["model"].get("source_sha256"),
            "runtime": self._shipped.plan.get("runtime"),
            "device": {"platform": _platform_name(), "model": _machine_model() or None, "emulator": False},
            "winner": self._winner,
            "steps": steps,
        }
