"""What the loaders of the libraries share."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple
from unittest import mock

OPEN = -1
EMBEDDING = "embedding"  # the name of an output that is one vector for the whole input

Inputs = dict[str, tuple[str, list[int]]]  # each input's type and shape, by name


class Refusal(Exception):
    """The model cannot be shipped. The text continues a sentence that starts with the model's name."""


class MissingLibrary(Exception):
    """The text continues a sentence that starts with the name of this Python."""


class Loaded(NamedTuple):
    module: Any  # takes a dict of input tensors, and returns a dict of output tensors
    load_again: Callable[[], Any]  # returns another instance of `module`
    inputs: Inputs
    card: dict[str, Any]
    missing_weights: Sequence[str] = ()  # the checkpoint lacks these, and they are NaN in `module`
    example_token: int = 0
    generator: Any = None  # the `Generator` of a model that writes text; `module` is then its first entry point
    load_generator_again: Callable[[], Any] = lambda: None


def lacks_weights(missing: Sequence[str]) -> Refusal:
    names = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if len(missing) > 3 else "")
    return Refusal(
        f"has no weights for {names}, so its library would fill them with random numbers. "
        "Give a model that was trained for this task, or mend `architectures` in its config.json."
    )


def import_library(name: str) -> None:
    try:
        importlib.import_module(name)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(".")
        raise MissingLibrary(
            f"cannot import {name}, which this model needs ({cause}). Run `pip install {name}` in that environment."
        ) from error


def import_torchvision() -> None:
    """Imports torchvision, if it is installed, without describing its compiled ops to PyTorch.

    That step fails where torchvision was built for CUDA and PyTorch for the CPU, and timm and transformers then cannot
    be imported. They need only torchvision's Python code, and none of its compiled ops could be converted.
    """
    if importlib.util.find_spec("torchvision"):
        with mock.patch("torch.library.register_fake", lambda *_, **__: lambda function: function):
            import_library("torchvision")


def refusing_pickles() -> AbstractContextManager[Any]:
    """Keeps the libraries from reading a pickle in place of the safetensors files that litepick chose.

    A config can name such a file, and timm takes any checkpoint that it finds if there is no model.safetensors.
    """
    refusal = Refusal(
        "makes its library read weights from a pickle, although it has safetensors files. Remove the pickle, and any "
        "setting in config.json that names it, or save the model again with its weights in model.safetensors."
    )
    return mock.patch("torch.load", side_effect=refusal)
