"""A `Net` that works out each result's shape, so that a test can write layers as it would in numpy."""

import math

import numpy as np

from tests.support.graphs import Net


class Layers(Net):
    def binary(self, op, x, y, **options):
        x, y = (self.constant(one) if isinstance(one, float) else one for one in (x, y))
        return self.op(op, [x, y], np.broadcast_shapes(x.shape, y.shape), **options)

    def transpose(self, x, order):
        shape = [x.shape[axis] for axis in order]
        return self.op("TRANSPOSE", [x, self.ints(order)], shape, version={5: 4, 6: 6}.get(len(shape), 1))

    def ints(self, values):
        return self.constant(np.array(values, "int32"))

    def reduce(self, op, x, axes, keep_dims=True):
        shape = np.zeros(x.shape).sum(tuple({axis % len(x.shape) for axis in axes}), keepdims=keep_dims).shape
        return self.op(op, [x, self.ints(axes)], shape, keep_dims=keep_dims)

    def index(self, x, *keys):
        """`x[keys]`, as TensorFlow writes it."""
        masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
        bounds = []
        for place, key in enumerate(keys):
            if isinstance(key, slice):
                bounds.append((key.start or 0, key.stop or 0, key.step or 1))
                flags = ["begin"] * (key.start is None) + ["end"] * (key.stop is None)
            elif isinstance(key, int):
                bounds.append((key, key + 1, 1))
                flags = ["shrink_axis"]
            else:
                bounds.append((0, 0, 1))
                flags = ["new_axis" if key is None else "ellipsis"]
            for flag in flags:
                masks[flag] |= 1 << place
        version = 6 if masks["ellipsis"] or masks["new_axis"] else 4 if len(x.shape) > 4 else 1
        inputs = [x, *map(self.ints, zip(*bounds, strict=True))]
        options = {f"{name}_mask": mask for name, mask in masks.items()}
        return self.op("STRIDED_SLICE", inputs, np.empty(x.shape)[keys].shape, version=version, **options)

    def concat(self, parts, axis):
        shape = np.concatenate([np.empty(part.shape) for part in parts], axis).shape
        return self.op("CONCATENATION", parts, shape, axis=axis)

    def pack(self, parts, axis):
        shape = np.stack([np.empty(part.shape) for part in parts], axis).shape
        return self.op("PACK", parts, shape, axis=axis, values_count=len(parts))

    def unpack(self, x, axis):
        parts = [self.tensor(np.delete(x.shape, axis).tolist(), x.dtype, x.quantization) for _ in range(x.shape[axis])]
        self.node("UNPACK", [x], parts, num=len(parts), axis=axis)
        return parts

    def split(self, x, axis, sizes):
        shapes = (part.shape for part in np.split(np.empty(x.shape), np.cumsum(sizes)[:-1], axis))
        parts = [self.tensor(shape, x.dtype, x.quantization) for shape in shapes]
        if len(set(sizes)) == 1:
            self.node("SPLIT", [self.ints(axis), x], parts, num_splits=len(sizes))
        else:
            self.node("SPLIT_V", [x, self.ints(sizes), self.ints(axis)], parts, num_splits=len(sizes))
        return parts

    def gather(self, x, indices, axis):
        return self.op("GATHER", [x, self.ints(indices)], np.take(np.empty(x.shape), indices, axis).shape, axis=axis)

    def gather_rows(self, table, indices):
        return self.op("GATHER", [table, indices], [*indices.shape, *table.shape[1:]], axis=0)

    def pad(self, x, sides, value=None, **options):
        shape = [size + sum(pair) for size, pair in zip(x.shape, sides, strict=True)]
        op = "MIRROR_PAD" if options else "PAD" if value is None else "PADV2"
        return self.op(op, [x, self.ints(sides), *([] if value is None else [self.constant(value)])], shape, **options)

    def matmul(self, x, y, adj_x=False, adj_y=False):
        left, right = (np.zeros(one.shape) for one in (x, y))
        shape = np.matmul(left.swapaxes(-1, -2) if adj_x else left, right.swapaxes(-1, -2) if adj_y else right).shape
        return self.op("BATCH_MATMUL", [x, y], shape, adj_x=adj_x, adj_y=adj_y)

    def kernel(self, shape, fan_in, dtype="float32"):
        """Scaled so that activations keep their size, however deep the network."""
        if not dtype.startswith("float"):
            return self.weights(shape, dtype)
        stored = self.constant(self.random.normal(0, fan_in**-0.5, shape), dtype)
        return stored if dtype == "float32" else self.op("DEQUANTIZE", [stored], dtype="float32", version=3)

    def linear(self, x, units, *, keep=True, bias=True, stored=None, **options):
        """A dense layer on the last axis."""
        width = x.shape[-1]
        inputs = [
            x,
            self.kernel([units, width], width, stored or x.dtype),
            self._bias(x, units, stored) if bias else None,
        ]
        shape = [*x.shape[:-1], units] if keep else [math.prod(x.shape[:-1]), units]
        return self.op("FULLY_CONNECTED", inputs, shape, keep_num_dims=keep, version=5, **options)

    def convolve(self, x, channels, size=(3, 3), *, stride=1, padding="SAME", groups=1, stored=None, **options):
        """With `groups=None`, a depthwise one."""
        if groups is None:
            op, shape = "DEPTHWISE_CONV_2D", [1, *size, channels]
            options = {"depth_multiplier": channels // x.shape[3], **options}
        else:
            op, shape = "CONV_2D", [channels, *size, x.shape[3] // groups]
            options = {"version": 6 if groups > 1 else 1, **options}
        kernel = self.kernel(shape, math.prod(shape) / channels, stored or x.dtype)
        inputs = [x, kernel, self._bias(x, channels, stored)]
        result = [*_slid(x.shape, size, stride, padding), channels]
        return self.op(op, inputs, result, padding=padding, stride_w=stride, stride_h=stride, **options)

    def pool(self, op, x, size, stride, padding="VALID", **options):
        shape = [*_slid(x.shape, (size, size), stride, padding), x.shape[3]]
        window = {"filter_width": size, "filter_height": size, "stride_w": stride, "stride_h": stride}
        return self.op(op, [x], shape, padding=padding, **window, **options)

    def dilated(self, x, channels, size, rate, before):
        """A convolution of one or two dimensions, as TensorFlow writes a dilated one. `before` is its padding."""
        batch, *sizes, depth = x.shape
        reach = (size - 1) * rate
        extra = [-(length + reach) % rate for length in sizes]
        blocks, copies = self.ints([rate] * len(sizes)), batch * rate ** len(sizes)
        spread = [(length + reach + more) // rate for length, more in zip(sizes, extra, strict=True)]
        sides = self.ints([[before, reach - before + more] for more in extra])
        x = self.op("SPACE_TO_BATCH_ND", [x, blocks, sides], [copies, *spread, depth], version=3)
        if len(sizes) == 1:
            y = self.convolve(self.reshape(x, [copies, 1, *spread, depth]), channels, (1, size), padding="VALID")
            y = self.reshape(y, [copies, *y.shape[2:]])
        else:
            y = self.convolve(x, channels, (size, size), padding="VALID")
        crops = self.ints([[0, more] for more in extra])
        return self.op("BATCH_TO_SPACE_ND", [y, blocks, crops], [batch, *sizes, channels], version=3)

    def layer_norm(self, x):
        centred = self.binary("SUB", x, self.reduce("MEAN", x, [-1]))
        variance = self.reduce("MEAN", self.op("SQUARE", [centred]), [-1])
        return self.binary("MUL", centred, self.op("RSQRT", [self.binary("ADD", variance, 1e-3)]))

    def _bias(self, x, size, stored):
        return self.bias(x, size) if x.quantization else self.kernel([size], 10, stored or "float32")


def _slid(shape, window, stride, padding):
    lost = [0, 0] if padding == "SAME" else [size - 1 for size in window]
    return [shape[0], *(-(-(size - less) // stride) for size, less in zip(shape[1:3], lost, strict=True))]
