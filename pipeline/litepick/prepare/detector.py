"""Describes the outputs of a detector that ends in final boxes, and lines its class names up with its classes."""

import re
from contextlib import suppress

from litepick.config.model import ModelSettings
from litepick.core.errors import SampleError
from litepick.records.detector import Detector
from litepick.samples.annotation_files import annotation_files
from litepick.samples.coco import read_coco
from litepick.tflite.detection_op import EMPTY_CLASSES, POST_PROCESSING_OP, options_of
from litepick.tflite.graph import Graph, Subgraph
from litepick.tflite.tensor import Tensor

_OPS_THAT_KEEP_VALUES = ("RESHAPE", "CAST")
_BACKGROUND_NAME = re.compile(r"[\W_]*(background|bg|n/a|none|no[ _-]?object|unlabell?ed)?[\W_]*", re.IGNORECASE)


def with_implied_decoding(settings: ModelSettings, class_names: list[str] | None) -> ModelSettings:
    """Returns the settings with what the samples imply for `model.detector`. COCO annotations ask for boxes."""
    detector, annotations = settings.detector, annotation_files(settings.samples)
    if detector.form == "raw" or not (detector.form or annotations):
        return settings
    class_count = detector.class_count or len(class_names or ()) or None
    # The annotations may lack some classes. If their number gives the wrong form, they later fail to confirm it.
    if class_count is None and detector.declared_form is None and annotations:
        with suppress(SampleError):  # reading the samples reports it, if the model is a detector
            class_count = len(read_coco(annotations[0]).categories) or None
    implied = {"form": detector.form or "auto", "class_count": class_count}
    return settings.model_copy(update={"detector": detector.model_copy(update=implied)})


def describe_detector(known: Detector | None, graph: Graph, signature: str, settings: ModelSettings) -> Detector | None:
    """Returns what the manifest says of a graph that ends in final boxes. `known` is from the source's card."""
    detector = known or _built_in_detector(graph, signature)
    if detector is None or settings.detector.form == "raw":
        return None
    min_score = settings.detector.min_score
    return detector if min_score is None else detector.model_copy(update={"min_score": min_score})


def _built_in_detector(graph: Graph, signature: str) -> Detector | None:
    """Returns the description of a graph that ends in TFLite's post-processing op, or None for any other graph."""
    subgraph = graph.subgraph(signature)
    nodes = [node for node in subgraph.nodes if node.op == POST_PROCESSING_OP]
    if len(nodes) != 1:
        return None
    names = {_origin(subgraph, tensor): name for name, tensor in graph.signatures[signature].outputs.items()}
    options, results = options_of(nodes[0]), list(nodes[0].outputs)
    if empty_classes := options.get(EMPTY_CLASSES, 0):  # the only reader of the classes subtracts this number
        results[1:2] = (reader.output for reader in subgraph.consumers[results[1]])
    if len(results) != 4 or not all(tensor in names for tensor in results):
        return None
    # With several classes for each box, the op's count is that of the boxes, and does not say where the list ends.
    if options.get("max_classes_per_detection", 1) != 1 and not options.get("use_regular_nms"):
        return None
    boxes, classes, scores, count = (names[tensor] for tensor in results)
    class_count = options["num_classes"] - empty_classes if "num_classes" in options else None
    return Detector(boxes=boxes, classes=classes, scores=scores, count=count, class_count=class_count)


def with_class_names(detector: Detector, names: list[str] | None) -> tuple[Detector, list[str] | None, list[str]]:
    """Returns the detector with its label offset, the class names to publish, and any warnings.

    A list of the wrong length is dropped, since one missing name would shift all those after it.
    """
    if not names or detector.class_count in (None, len(names)):
        return detector, names, []
    if len(names) - 1 == detector.class_count:
        if _BACKGROUND_NAME.fullmatch(names[0]):
            return detector.model_copy(update={"label_offset": 1}), names, []
        if _BACKGROUND_NAME.fullmatch(names[-1]):
            return detector, names, []
    warning = (
        f"The {len(names)} class names (model.labels) do not fit the detector's {detector.class_count} classes, so the "
        "manifest names no classes. Write one per line, with ??? for a class number that is not used."
    )
    return detector, None, [warning]


def _origin(subgraph: Subgraph, tensor: Tensor) -> Tensor:
    while (node := subgraph.producers.get(tensor)) and node.op in _OPS_THAT_KEEP_VALUES:
        tensor = node.input()
    return tensor
