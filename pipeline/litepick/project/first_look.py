"""Quick checks for `litepick init`, so that the user hears of a problem without first waiting for a conversion."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.core.wording import listed
from litepick.records.source import TensorSpec
from litepick.samples.hints import ModelHints
from litepick.samples.image import states_range
from litepick.samples.reading import sample_shapes
from litepick.samples.sound_folder import holds_sound
from litepick.sources import hub, pytorch
from litepick.sources.environment import library_versions
from litepick.sources.hub.plan import Plan, plan_for_folder
from litepick.sources.hub.repository import look_at
from litepick.sources.json_tree import mappings_in
from litepick.sources.keras.file import KerasFile
from litepick.sources.kinds import format_of
from litepick.sources.onnx.installation import suggested_setting, what_to_install
from litepick.sources.onnx.metadata import read_card
from litepick.sources.registry import is_model_uri
from litepick.tflite.reader import read_graph


class Missing(NamedTuple):
    """Something that the first run needs, and that the user has not supplied."""

    note: str
    override: str | None = None  # the override that supplies it, with a word in capitals for the user to replace
    stops_the_run: bool = True


_NO_SAMPLES = Missing(
    "There are no samples, so nothing is calibrated to int8, and accuracy is judged on noise. "
    "Set model.samples in params.yaml to a few hundred real inputs.",
    stops_the_run=False,
)
_NO_RANGE = Missing(
    "The model does not state the range of its pixels. Give the one that it was trained with: "
    "[0,1], [-1,1] or [0,255].",
    "samples.range=[BLACK,WHITE]",
)
_NO_TORCH = Missing(
    "This environment lacks PyTorch or litert-torch. Install litepick with the extra `torch`, "
    "or name the Python of an environment that has both.",
    "model.python=PYTHON",
)


def what_is_missing(given: str, samples: str | None) -> list[Missing]:
    """Returns what a first run with the default settings would lack. It runs neither the model nor a samples function.

    Raises `ModelError` for a model that no setting would make usable.
    """
    missing = [] if samples else [_NO_SAMPLES]
    if plan := hub_plan(given):
        return missing + _missing_for_hub_model(plan, samples)
    if hub.is_hub_name(given):  # the repository has the model only in ONNX
        return missing + _missing_for_onnx() + ([_NO_RANGE] if _are_pictures(samples) else [])
    if is_model_uri(given):
        return missing
    model = Path(given)
    kind = format_of(model)
    if kind == "pytorch" and not all(library_versions(pytorch.LIBRARIES, None).values()):
        missing.append(_NO_TORCH)
    if kind == "onnx":
        missing += _missing_for_onnx()
    config = _keras_config(model) if kind == "keras" else {}
    inputs = _inputs_of(model) if kind == "tflite" else []
    if _are_pictures(samples) and _lacks_range(model, kind, config, inputs):
        missing.append(_NO_RANGE)
    if inputs and samples and Path(samples).is_file() and not samples.endswith(".py"):
        try:
            sample_shapes(samples, SampleSettings(), inputs)
        except SampleError as error:
            missing.append(Missing(str(error)))
    return missing


def hub_plan(model: str) -> Plan | None:
    """Returns how a model of transformers or timm will be loaded, or None for any other model."""
    if hub.is_hub_name(model):
        return look_at(model)
    return plan_for_folder(Path(model), model) if hub.recognizes(Path(model)) else None


def _missing_for_hub_model(plan: Plan, samples: str | None) -> list[Missing]:
    missing = []
    if not all(library_versions((*pytorch.LIBRARIES, *plan.libraries), None).values()):
        note = (
            f"This model needs {listed(('PyTorch', 'litert-torch', *plan.libraries), most=5)}. Install litepick with "
            f"the extra `{plan.extra}`, or name the Python of an environment that has them."
        )
        missing.append(Missing(note, _NO_TORCH.override))
    if plan.stored_code:
        note = f"The model would run {listed(plan.stored_code)}. Allow that only if you trust its author."
        missing.append(Missing(note, "model.allow_stored_code=true"))
    if plan.beyond_greedy:
        note = (
            f"The model is meant to be decoded with {listed(plan.beyond_greedy)}, which is a job for LiteRT-LM. "
            "litepick can ship it only if you accept the likeliest token at each step."
        )
        missing.append(Missing(note, "model.greedy=true"))
    if plan.lacks_tokenizer:
        missing.append(
            Missing("The model writes tokens, and has no tokenizer.json to read them.", "model.tokenizer=FILE")
        )
    if plan.library == "transformers" and not (plan.has_processor or plan.needs_timm) and _are_pictures(samples):
        missing.append(_NO_RANGE)
    return missing


def _missing_for_onnx() -> list[Missing]:
    steps = what_to_install(None)
    return [Missing(steps, suggested_setting())] if steps else []


def _are_pictures(samples: str | None) -> bool:
    return samples is not None and Path(samples).is_dir() and not holds_sound(Path(samples))


def _lacks_range(model: Path, kind: str, keras_config: dict[str, Any], inputs: list[TensorSpec]) -> bool:
    """Returns whether the model gives no sign of the range of pixel values that it expects."""
    if kind == "onnx":
        return read_card(model).picture is None
    if kind == "tflite":
        return len(inputs) == 1 and not states_range(inputs[0], ModelHints(model, inputs))
    return all(entry.get("class_name") != "Rescaling" for entry in mappings_in(keras_config))


def _keras_config(model: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        return KerasFile.copy_of(model, Path(scratch), str(model)).config


def _inputs_of(model: Path) -> list[TensorSpec]:
    """Returns the inputs of a .tflite, or none if it has several signatures: `model.signature` picks one later."""
    graph = read_graph(model)
    if len(graph.signatures) > 1:
        return []
    signature = next(iter(graph.signatures), None)
    tensors = graph.subgraph(signature).inputs
    named = graph.signatures[signature].inputs if signature else {tensor.name: tensor for tensor in tensors}
    return [
        TensorSpec(name=name, shape=list(tensor.shape_signature or tensor.shape), dtype=tensor.dtype, index=index)
        for index, (name, tensor) in enumerate(named.items())
    ]
