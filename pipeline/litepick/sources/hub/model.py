"""Presents a model of transformers or timm as a `SourceModel`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError, ModelError
from litepick.core.wording import listed, short_reason
from litepick.records.card import ModelCard
from litepick.records.rows import Array, Row
from litepick.records.source import TensorSpec
from litepick.sources.child_process import ChildError, ChildProcess, ChildProgram, from_packed, to_packed
from litepick.sources.hub.generation import NOT_GREEDY, USE_LITERT_LM
from litepick.sources.hub.plan import MAX_FLOAT_BYTES, Plan
from litepick.sources.origin import Origin
from litepick.sources.pytorch.model import TorchModel, start_converter
from litepick.sources.signature import DEFAULT_SIGNATURE, choose_signature

ALSO_DEPENDS_ON = ("child/**/*.py",)  # for the stages' fingerprints

_PROGRAM = ChildProgram(
    Path(__file__).with_name("child"),
    library="PyTorch",
    requirement="torch",
    not_installed="A model from transformers or timm needs PyTorch ({cause}). Run `pip install 'litepick[torch]'`, "
    "or set model.python to the Python of an environment that has litert-torch and the model's library.",
)


class HubModel:
    """Exports the model and converts the export as a .pt2. The answers come from the model that was never exported."""

    rescaled_inputs: Sequence[str] = ()
    runs_flex_ops = True

    def __init__(self, origin: Origin, settings: ModelSettings, plan: Plan) -> None:
        self._origin, self._settings = origin, settings
        plan.require_consent(origin.label, settings)
        self._child = ChildProcess(_PROGRAM, settings.python)
        self._unused_converter: ChildProcess | None = start_converter(settings.python)
        request = _request(plan, origin.path, settings)
        failure = f"{plan.library} cannot load {origin.label}"
        signature, inputs, card = self._call(failure, "Check its files", "load", request)
        self.signature, _ = choose_signature([signature or DEFAULT_SIGNATURE], settings.signature, origin.label)
        self.inputs = [TensorSpec(name=name, dtype=dtype, shape=shape) for name, dtype, shape in inputs]
        self.card = ModelCard.model_validate(card)
        self.warnings = _prompt_warnings(plan)

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        label, shapes = self._origin.label, {spec.name: spec.shape for spec in inputs}
        given = listed(f"{name} {shape}" for name, shape in shapes.items())
        self._call(f"{label} cannot run on {given}", "Check the samples' size and model.shapes", "try_shapes", shapes)
        self._converted = self._export("export", shapes, scratch)
        self._converted.write_float(inputs, scratch, path)
        self.warnings = [*self.warnings, *self._converted.warnings]

    def run(self, row: Row, *, keep_state: bool = False) -> Row:
        return self._call_on_row("run", row)

    def intermediates(self, row: Row) -> list[tuple[str, Array]]:
        return self._converted.intermediates(row)

    def _export(self, method: str, shapes: dict[str, list[int]], scratch: Path) -> TorchModel:
        folder = scratch / method
        folder.mkdir(exist_ok=True)
        archive = folder / "exported.pt2"
        advice = USE_LITERT_LM if self.card.decoding else "Export it yourself, and give litepick the .pt2."
        failure = f"torch.export cannot export {self._origin.label}"
        self._call(failure, advice.rstrip("."), method, shapes, str(archive.absolute()))
        settings = self._settings.model_copy(update={"signature": None})
        converter, self._unused_converter = self._unused_converter, None
        exported = TorchModel(dataclasses.replace(self._origin, path=archive), settings, folder, converter)
        archive.unlink()
        return exported

    def _call_on_row(self, method: str, row: Row, *arguments: Any) -> Row:
        request = {spec.name: to_packed(np.asarray(row[spec.name], spec.dtype)) for spec in self.inputs}
        failure = f"{self._origin.label} cannot run on a sample"
        outputs = self._call(failure, "Check the samples", method, request, *arguments)
        return {name: from_packed(packed) for name, packed in outputs.items()}

    def _call(self, failure: str, advice: str, method: str, *arguments: Any) -> Any:
        try:
            return self._child.call(method, *arguments)
        except ChildError as error:
            kind, _, text = str(error).partition(": ")
            if kind == "Refusal":
                raise ModelError(f"{self._origin.label} {text}") from error
            if kind == "MissingLibrary":
                where = f"model.python: {self._settings.python}" if self._settings.python else "litepick's Python"
                raise ConfigError(f"{where} {text}") from error
            reason = short_reason(str(error).strip().partition("\n\n")[0])
            raise ModelError(f"{failure}: {reason}. {advice}.") from error


def _request(plan: Plan, folder: Path, settings: ModelSettings) -> dict[str, Any]:
    """Returns the plan in built-in types, which are all that the child can receive."""
    request = {**vars(plan), "root": str(folder.absolute()), "max_float_bytes": MAX_FLOAT_BYTES}
    request["libraries"] = plan.libraries
    request["trusted"] = settings.allow_stored_code and bool(plan.stored_code)
    request |= {"not_greedy": NOT_GREEDY, "language": settings.language, "max_tokens": settings.max_tokens}
    if plan.sentence:
        steps = [tuple(step) for step in plan.sentence.after_pooling]
        request["sentence"] = {**plan.sentence._asdict(), "after_pooling": steps}
    return request


def _prompt_warnings(plan: Plan) -> list[str]:
    if plan.sentence is None or not plan.sentence.optional_prompts or plan.sentence.prompt:
        return []
    prompts = listed(f"{text!r} for {name}" for name, text in plan.sentence.optional_prompts.items())
    return [f"The model was trained with prompts: {prompts}. Put one before each text, in the samples and in the app."]
