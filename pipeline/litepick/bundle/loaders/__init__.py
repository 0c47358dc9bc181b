"""The loaders: the source file that goes into each platform's folder of a bundle, and is the same for every model.

An app copies a single file, so each loader is written in parts that are joined when the bundle is written. A part may
therefore use what is private in another part. In python/, a name that the parts share starts with an underscore unless
users are meant to see it.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from litepick.bundle.loaders import python
from litepick.bundle.loaders.joining import join_kotlin_or_swift, join_python
from litepick.bundle.loaders.python import (
    checksums,
    detections,
    engine,
    entry_points,
    generation,
    history,
    inputs,
    lengths,
    machine,
    manifest,
    model,
    pictures,
    runtimes,
    self_check,
    sound,
    start,
    streaming,
    tensors,
    text,
    tokenizer,
    tuning,
    tuning_state,
    weight_cache,
)
from litepick.config.runtime_names import full_version, uses_compiled_model
from litepick.records.names import Platform

ALSO_DEPENDS_ON = ("**/*",)  # for the stages' fingerprints
_HERE = Path(__file__).parent

# The parts are imported, not just named, so that the bundle stage's fingerprint covers them. Python evaluates
# annotations as it reads the joined file, so a part must come after every part whose types are in its signatures.
_PYTHON_PARTS = (
    python, model, machine, manifest, tensors, self_check, runtimes, entry_points, lengths, engine, history, checksums,
    weight_cache, start, tuning_state, tuning, pictures, tokenizer, text, sound, inputs, detections, streaming,
    generation,
)  # fmt: skip


@dataclass(frozen=True)
class LoaderSource:
    name: str
    parts: tuple[Path, ...]
    join: Callable[[list[str]], str]

    def text(self) -> str:
        """Returns the joined file, with Unix line ends."""
        return self.join([part.read_text("utf-8") for part in self.parts])


def loader_for(platform: Platform, runtime: str | None = None) -> LoaderSource:
    """`runtime` is the app's LiteRT release, as the manifest's plan names it. It matters only on Android."""
    if platform == "android":
        return _phone_loader("kt", "kotlin", _kotlin_runtime_parts(runtime))
    if platform == "ios":
        return _phone_loader("swift", "swift", ["CoreML"])
    return LoaderSource("litepick_model.py", tuple(Path(inspect.getfile(part)) for part in _PYTHON_PARTS), join_python)


def _kotlin_runtime_parts(runtime: str | None) -> list[str]:
    if not runtime or not uses_compiled_model(runtime):
        return ["Delegates", "NoWeightCache"]
    return ["CompiledModel", "WeightCache" if full_version(runtime) >= (2, 3) else "NoWeightCache"]


def _phone_loader(suffix: str, folder: str, runtime_parts: list[str]) -> LoaderSource:
    names = ["Model", "Manifest", "Device", "Start", "EntryPoints", "Lengths", "Engine", "Interpreter", *runtime_parts]
    names += ["SelfCheck", "Timing", "Tuning", "TuningState", "Inputs", "Pictures", "Text", "Sound", "Detections"]
    names += ["Generation", "Streaming", "Tensors", "Helpers"]
    parts = tuple(_HERE / folder / f"{name}.{suffix}" for name in names)
    return LoaderSource(f"LitepickModel.{suffix}", parts, join_kotlin_or_swift)
