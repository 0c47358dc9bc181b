"""Keeps dynamic-range dense layers correct on a phone's plain CPU path."""

from litepick.tflite.graph import Graph


def quantize_inputs_asymmetrically(graph: Graph) -> None:
    """Sets `asymmetric_quantize_inputs` on each dense layer that has a float input and a weight scale per channel.

    Without that option, the built-in ARM kernel before LiteRT 2.1 ignores the scales. TensorFlow's converter sets it
    too, and it makes no difference to XNNPACK.
    """
    for node in graph.all_nodes():
        quantization = node.input(1).quantization
        is_float_dense = node.op == "FULLY_CONNECTED" and node.input().dtype == "float32"
        if is_float_dense and quantization and quantization.per_channel:
            node.options["asymmetric_quantize_inputs"] = True
