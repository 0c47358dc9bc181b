"""The interface that each kind of model file provides, and the errors that they share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.core.wording import listed
from litepick.records.card import ModelCard
from litepick.records.rows import Row
from litepick.records.source import TensorSpec
from litepick.sources.origin import Origin


class SourceModel(Protocol):
    """A loaded model, which lives in the worker's process."""

    signature: str
    inputs: list[TensorSpec]  # -1 where a dimension is open
    card: ModelCard  # read before and after `write_float`
    # These two are read after `write_float`.
    warnings: list[str]
    rescaled_inputs: Sequence[str]  # the inputs that the model divides by 255 first, which the .tflite may not show
    runs_flex_ops: bool  # whether `run` works where this machine's LiteRT cannot run the float graph

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        """Writes a .tflite for inputs of these fixed shapes, with the source's names and order in `signature`."""

    def run(self, row: Row, *, keep_state: bool = False) -> Row:
        """Returns the source's own outputs, from a fresh state unless `keep_state`. Call `write_float` first."""


class GeneratorModel(SourceModel, Protocol):
    """A model that writes text. `inputs` and `run` are those of its first entry point, and its card has `decoding`."""

    def generate(self, row: Row, max_tokens: int) -> Row:
        """Runs the source's own greedy loop, and returns the fields of a `SourceText`."""


class SourceKind(Protocol):
    """A module that imports no framework until `load` is called."""

    def recognizes(self, path: Path) -> bool: ...

    def load(self, origin: Origin, settings: ModelSettings, scratch: Path) -> SourceModel: ...


def refuse_text(label: str, inputs: list[TensorSpec], layers: Iterable[str] = (), advice: str = "") -> None:
    """Refuses a text input. `advice` says how to save the model without the `layers` that read the text."""
    if names := [repr(spec.name) for spec in inputs if spec.dtype == "string"]:
        readers = [repr(layer) for layer in dict.fromkeys(layers)]
        where = f"{listed(names)}, read by {listed(readers)}" if readers else listed(names)
        raise ModelError(
            f"{label} takes text in {where}, and a shipped model takes only numbers. Take the tokenizer, lookup or "
            f"decoder out of the model{advice}. Do that step in the app, and give its results as the samples."
        )


def refuse_stored_code(label: str, descriptions: Iterable[str]) -> None:
    if pieces := list(dict.fromkeys(descriptions)):
        raise ModelError(
            f"{label} would run code that it holds or names: {'; '.join(pieces)}. Define your own layers and functions "
            "in a module and set model.custom_layers, or, if you trust the file, set model.allow_stored_code=true."
        )
