"""Saves a Core ML model reproducibly, with the source's tensor names, and reads facts back from its spec."""

import json
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from litepick.core.names import distinct
from litepick.records.artifact import Precision
from litepick.records.source import EntryPoint, TensorSpec
from litepick.variants.coreml.library import NameSanitizer, ct

SPEC_IN_PACKAGE = Path("Data/com.apple.CoreML/model.mlmodel")
_DATE = "com.github.apple.coremltools.conversion_date"
_IOS_OF_SPECIFICATION = {4: "13.0", 5: "14.0", 6: "15.0", 7: "16.0", 8: "17.0", 9: "18.0", 10: "26.0"}


def input_key(place: int) -> str:
    """Returns a temporary name for an input, which no inner tensor has. `save` replaces it."""
    return f"litepick_input_{place}"


def output_key(place: int) -> str:
    return f"litepick_output_{place}"


def feature_names(entry_point: EntryPoint) -> dict[str, str]:
    """Maps each temporary name to the source's name for that tensor, or to the nearest that Core ML allows."""
    sanitizer = NameSanitizer(prefix="var_")
    keys = [*map(input_key, range(len(entry_point.inputs))), *map(output_key, range(len(entry_point.outputs)))]
    wanted = distinct(tensor.name for tensor in (*entry_point.inputs, *entry_point.outputs))
    return dict(zip(keys, distinct(sanitizer.sanitize_name(name) for name in wanted), strict=True))


def save(model: Any, path: Path, names: Mapping[str, str]) -> Any:
    """Saves the model with its features renamed by `names`, and returns the saved spec."""
    spec = model.get_spec()
    spec.description.metadata.userDefined.pop(_DATE, None)
    _rename(spec, names)
    if is_package := spec.HasField("mlProgram"):
        model.save(str(path))
        _fix_identifiers(path / "Manifest.json")
    (path / SPEC_IN_PACKAGE if is_package else path).write_bytes(spec.SerializeToString(deterministic=True))
    return spec


def tensors(features: Any, source: list[TensorSpec]) -> list[TensorSpec]:
    """Describes the features. A neural network states no shapes for its outputs, so the source's are used."""
    kinds = ct.proto.FeatureTypes_pb2.ArrayFeatureType.ArrayDataType
    return [
        TensorSpec(
            name=feature.name,
            shape=list(feature.type.multiArrayType.shape) or like.shape,
            dtype=kinds.Name(feature.type.multiArrayType.dataType).lower().replace("double", "float64"),
            index=index,
            range=like.range,
        )
        for index, (feature, like) in enumerate(zip(features, source, strict=True))
    ]


def precision(spec: Any) -> Precision:
    """Returns the precision of the weights as stored.

    That may differ from what was asked for, because coremltools leaves small weights alone.
    """
    if spec.HasField("mlProgram"):
        operations = [operation for block in _blocks(spec) for operation in block.operations]
        packed = any(operation.type.startswith("constexpr_") for operation in operations)
        types = {output.type.tensorType.dataType for operation in operations for output in operation.outputs}
        half = ct.proto.MIL_pb2.FLOAT16 in types
    else:
        stored = [weights for layer in _layers(spec.neuralNetwork) for weights in _weights_of(layer)]
        packed = any(weights.HasField("quantization") for weights in stored)
        half = any(weights.float16Value for weights in stored)
    return "dynamic" if packed else "fp16" if half else "fp32"


def oldest_ios(spec: Any) -> str:
    return _IOS_OF_SPECIFICATION[max(spec.specificationVersion, min(_IOS_OF_SPECIFICATION))]


def _rename(spec: Any, names: Mapping[str, str]) -> None:
    """Renames features throughout the spec.

    The `rename_feature` of coremltools would merge an input `x` with an inner tensor of that name.
    """
    table = {new: f"{new}__inner" for new in names.values()} | dict(names)
    named = [*spec.description.input, *spec.description.output]
    lists = []
    for network in (spec.neuralNetwork, spec.neuralNetworkClassifier):
        lists += [names for layer in _layers(network) for names in (layer.input, layer.output)]
        for scaler in network.preprocessing:
            scaler.featureName = table[scaler.featureName]
    for function in spec.mlProgram.functions.values():
        named += function.inputs
    for block in _blocks(spec):
        lists.append(block.outputs)
        named += block.inputs
        for operation in block.operations:
            named += operation.outputs
            named += [binding for argument in operation.inputs.values() for binding in argument.arguments]
    for item in named:
        if item.name in table:
            item.name = table[item.name]
    for items in lists:
        items[:] = [table.get(name, name) for name in items]


def _layers(network: Any) -> Iterator[Any]:
    for layer in network.layers:
        yield layer
        for inner in (
            layer.branch.ifBranch,
            layer.branch.elseBranch,
            layer.loop.conditionNetwork,
            layer.loop.bodyNetwork,
        ):
            yield from _layers(inner)


def _weights_of(layer: Any) -> list[Any]:
    fields = getattr(layer, layer.WhichOneof("layer")).ListFields()
    return [value for field, value in fields if field.message_type and field.message_type.name == "WeightParams"]


def _blocks(spec: Any) -> list[Any]:
    functions = spec.mlProgram.functions.values()
    blocks = [block for function in functions for block in function.block_specializations.values()]
    for block in blocks:
        blocks += [inner for operation in block.operations for inner in operation.blocks]
    return blocks


def _fix_identifiers(path: Path) -> None:
    """Replaces the random UUIDs of a package's parts with fixed ones, so that the bytes are reproducible."""
    manifest = json.loads(path.read_text())
    entries = manifest["itemInfoEntries"]
    fixed = {key: str(uuid.uuid5(uuid.NAMESPACE_URL, entry["path"])).upper() for key, entry in entries.items()}
    manifest["itemInfoEntries"] = {fixed[key]: entry for key, entry in entries.items()}
    manifest["rootModelIdentifier"] = fixed[manifest["rootModelIdentifier"]]
    path.write_text(json.dumps(manifest, indent=4, sort_keys=True) + "\n")
