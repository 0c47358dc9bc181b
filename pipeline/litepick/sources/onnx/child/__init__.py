"""Converts an ONNX model with onnx2tf in a `ChildProcess`, so it must not import litepick."""

from pathlib import Path


class Host:
    def __init__(self) -> None:
        from onnx2tf.onnx2tf import convert
        from onnxsim import simplify  # type: ignore[import-not-found]

        self._simplify, self._convert = simplify, convert

    def convert(self, path: str, folder: str) -> tuple[str, list[tuple[int, ...] | None], bool]:
        """Converts a model whose inputs have fixed shapes.

        Returns the path of the .tflite in `folder`, each output's shape in ONNX or None if that varies, and whether
        every tensor has a fixed shape. An output of a fixed shape has another shape in the .tflite.
        """
        import onnx

        from .loops import copy_weights_into_loops, unroll_loops
        from .substitutes import reshape_outputs, substitute
        from .writing import fixed_shapes

        # This folds the arithmetic on shapes. onnx2tf would run the same library, but only if it is on the PATH.
        model, _ = self._simplify(onnx.load(path))
        for change in (unroll_loops, substitute):
            if change(model):
                model, _ = self._simplify(model)
        graph = model.graph
        shapes = fixed_shapes(graph)
        used = {name for node in graph.node for name in node.input if name} | {value.name for value in graph.output}
        output_shapes = [shapes.get(value.name) for value in graph.output]
        reshape_outputs(model, shapes)
        copy_weights_into_loops(graph)
        self._convert(
            onnx_graph=model,
            output_folder_path=folder,
            tflite_backend="flatbuffer_direct",
            not_use_onnxsim=True,
            not_use_opname_auto_generate=True,
            # Otherwise every input of three or more dimensions would have its channels moved to the end.
            keep_shape_absolutely_input_names=[value.name for value in graph.input],
            # A recurrent layer that has no substitute must not keep its state between calls either.
            enable_rnn_unroll=True,
            verbosity="warn",
        )
        (converted,) = Path(folder).glob("*_float32.tflite")
        return str(converted), output_shapes, used <= shapes.keys()
