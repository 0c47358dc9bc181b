"""Turning what the app has, which is a picture, a text or sound, into the model's inputs."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from litepick.bundle.loaders.python import Json, Tensors
from litepick.bundle.loaders.python.pictures import _picture_values
from litepick.bundle.loaders.python.sound import _mono_values, _windows
from litepick.bundle.loaders.python.text import _text_values
from litepick.bundle.loaders.python.tokenizer import _Tokenizer


class _Preparer:
    """Prepares the inputs of `model`, which is the manifest's description of the model."""

    def __init__(self, folder: Path, model: Json) -> None:
        self._folder, self._model, self._text = folder, model, model.get("text") or {}
        self._specs: dict[str, Json] = {spec["name"]: spec for spec in model["inputs"]}
        self._only_input: Json = model["inputs"][0] if len(self._specs) == 1 else {}
        if self._text or model.get("generation"):
            # A wrong tokenizer fails the load. A missing library does not, because `run` works without it.
            with suppress(ImportError):
                _ = self.tokenizer

    @cached_property
    def tokenizer(self) -> _Tokenizer:
        return _Tokenizer(self._folder, self._model)

    @property
    def takes_sound(self) -> bool:
        return bool(self._only_input.get("sound"))

    def inputs(self, data: Any, rate: int | None) -> Tensors:
        if self._text:
            return self._from_text(data)
        if self.takes_sound:
            return self._from_mono(self._mono(data, rate))
        if self._only_input.get("image"):
            return self._from_picture(data)
        if _is_picture(data):
            raise ValueError(
                "The manifest does not say how a picture becomes an input. Set samples.range and samples.image."
            )
        raise _unsuitable(f"the tensors {list(self._specs)}, which `run` accepts", data)

    def windows(self, samples: Any, rate: int | None) -> Iterator[Tensors]:
        """Returns the inputs for each window of a sound of any length."""
        spec = self._only_input
        return map(self._from_mono, _windows(self._mono(samples, rate), spec["sound"], max(spec["shape"])))

    def _from_picture(self, picture: Any) -> Tensors:
        if not _is_picture(picture):
            raise _unsuitable("a picture, as a Pillow image", picture)
        spec = self._only_input
        return {spec["name"]: _shaped(_picture_values(picture, spec["image"]), spec, "picture")}

    def _mono(self, samples: Any, rate: int | None) -> NDArray[np.float32]:
        spec = self._only_input
        if isinstance(samples, str | bytes | Path | None) or _is_picture(samples):
            raise _unsuitable(f"sound, as an array with {spec['sound']['rate']} samples per second", samples)
        return _mono_values(samples, rate, spec["sound"])

    def _from_mono(self, values: NDArray[np.float32]) -> Tensors:
        """Cuts the end off a long sound, and adds silence to a short one."""
        spec, length = self._only_input, max(self._only_input["shape"])
        return {spec["name"]: _shaped(np.pad(values[:length], (0, max(length - len(values), 0))), spec, "recording")}

    def _from_text(self, data: Any) -> Tensors:
        takes_pair = any(piece.get("text") == 1 for piece in self._text["template"])
        texts = list(data) if takes_pair and isinstance(data, tuple) else [data]
        if len(texts) != (2 if takes_pair else 1) or not all(isinstance(text, str) for text in texts):
            raise _unsuitable("a pair of texts, as a tuple of two strings" if takes_pair else "one text", data)
        length = self._specs[self._text["ids_input"]]["shape"][-1]
        inputs, may_cut = {}, not self._model.get("generation")
        for name, values in _text_values(texts, self.tokenizer.encode, self._text, length, may_cut).items():
            spec = self._specs[name]
            # `run` takes integers to be quantized already, so an input of real values must get floats.
            is_real = spec["dtype"].startswith("float") or spec.get("quantization")
            inputs[name] = _shaped(values.astype(np.float32) if is_real else values, spec, "text")
        return inputs


def _is_picture(data: Any) -> bool:
    """Recognizes a Pillow image without importing Pillow."""
    return hasattr(data, "getbands")


def _unsuitable(what_it_takes: str, data: Any) -> ValueError:
    given = "a picture" if _is_picture(data) else f"a value of type {type(data).__name__}"
    return ValueError(f"The model takes {what_it_takes}. It was given {given}.")


def _shaped(values: NDArray[Any], spec: Json, noun: str) -> NDArray[Any]:
    if values.size != math.prod(spec["shape"]):
        raise ValueError(f"The input {spec['name']!r} {spec['shape']} takes a batch, not one {noun}.")
    return values.reshape(spec["shape"])
