"""Reads the shapes of an ONNX model's inputs. Open dimensions that have the same name are meant to be equal."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from onnx import ValueInfoProto

from litepick.core.errors import ConfigError
from litepick.core.wording import listed

Shapes = Mapping[str, list[int]]


def input_shapes(inputs: Sequence[ValueInfoProto], configured: Shapes) -> dict[str, list[int]]:
    """Returns each input's shape, with -1 where a dimension is open. `configured` is `model.shapes`.

    A size that `configured` gives a named dimension also fixes that dimension in the inputs that it does not list.
    """
    named_sizes: dict[str, int] = {}
    for value in inputs:
        # `model.shapes` may leave out the batch, so the sizes are matched from the last one.
        given = reversed(configured.get(value.name, []))
        for dimension, size in zip(reversed(value.type.tensor_type.shape.dim), given, strict=False):
            if dimension.dim_param:
                named_sizes[dimension.dim_param] = size
    shapes = {}
    for value in inputs:
        if value.type.tensor_type.HasField("shape"):
            known = {} if value.name in configured else named_sizes
            dimensions = value.type.tensor_type.shape.dim
            shapes[value.name] = [d.dim_value if d.dim_value > 0 else known.get(d.dim_param, -1) for d in dimensions]
        elif value.name in configured:
            shapes[value.name] = configured[value.name]
        else:
            raise ConfigError(
                f"The model does not state the shape of its input {value.name!r}. "
                f"Set model.shapes to the whole shape, such as {{{value.name}: [1, 64]}}."
            )
    return shapes


def conflicting_sizes(inputs: Sequence[ValueInfoProto], shapes: Shapes) -> str | None:
    """Returns a sentence about a named dimension that has different sizes in these shapes, if there is one."""
    uses: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for value in inputs:
        for dimension, size in zip(value.type.tensor_type.shape.dim, shapes[value.name], strict=False):
            if dimension.dim_param:
                uses[dimension.dim_param].append((size, value.name))
    for name, sizes in uses.items():
        if len({size for size, _ in sizes}) > 1:
            return f"The dimension {name!r} is {listed(f'{size} in {input_name!r}' for size, input_name in sizes)}."
    return None
