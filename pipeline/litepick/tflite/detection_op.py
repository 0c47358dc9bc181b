"""TFLite's own op for decoding and suppressing a detector's boxes. It is a custom op that every runtime has."""

from typing import Any

from flatbuffers import flexbuffers

from litepick.tflite.graph import Node

POST_PROCESSING_OP = "TFLite_Detection_PostProcess"
# litepick sets this option where each box has a score for only one class. The runtime ignores it.
ONE_CLASS_PER_BOX = "one_class_per_box"


def options_of(node: Node) -> dict[str, Any]:
    return dict(flexbuffers.Loads(bytes(node.custom_options))) if node.custom_options else {}
