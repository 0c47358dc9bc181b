"""Seeded random graphs of any rank, from the patterns that rewriting deals with. Each step takes any tensor."""

import math
import random

import numpy as np

from tests.support.nets import Layers

_LARGEST = 2000


class RandomNet:
    def __init__(self, seed, steps, length=1, dtype="float32", leading=()):
        self.rng = random.Random(seed)
        self.net = Layers(seed=seed)
        self.stored = self.pick(["float32", "float32", "float16"]) if dtype == "float32" else None
        shape = [self.pick([1, 2, 2, 3, 4, 6]) for _ in range(self.rng.randint(1, 5))]
        self.values = [self.net.input("x", [*leading, *shape][:5], dtype, None if dtype == "float32" else (0.05, 3))]
        for _ in range(length):
            x = self.pick([one for one in self.values if math.prod(one.shape) <= _LARGEST][-2:] or self.values[:1])
            if len(x.shape) not in range(1, 6):
                x = self.shaped(x, self.rng.randint(1, 5))
            made = getattr(self, self.pick(steps))(x)
            self.values += made if isinstance(made, list) else [made]
        read = {index for node, _, _ in self.net.nodes for index in node.inputs}
        for place, value in enumerate(dict.fromkeys(self.values[1:])):
            if value.index not in read or self.rng.random() < 0.1:
                self.net.output(f"y{place}", value)

    def pick(self, choices):
        return self.rng.choice(choices.split() if isinstance(choices, str) else choices)

    def flag(self):
        return self.rng.random() < 0.5

    def axis(self, x):
        return self.rng.randrange(-len(x.shape), len(x.shape))

    def activation(self):
        return {"fused_activation_function": self.pick("NONE NONE RELU RELU6 RELU_N1_TO_1")}

    def factors(self, size, rank):
        shape, factor = [1] * rank, 2
        while size > 1:
            if size % factor:
                factor += 1
            else:
                shape[self.rng.randrange(rank)] *= factor
                size //= factor
        return shape

    def shaped(self, x, rank):
        return self.net.reshape(x, self.factors(math.prod(x.shape), rank))

    def image(self, x):
        return self.net.reshape(x, [1, *self.factors(math.prod(x.shape), 3)])

    def skipping_window(self, x):
        """A convolution whose stride may be longer than its kernel."""
        x, size = self.image(x), self.pick([(1, 3), (3, 1), (2, 2), (3, 3)])
        return self.net.convolve(x, x.shape[3], size, stride=self.pick([2, 3, 4]), groups=self.pick([1, None]))

    def partner(self, x):
        """Something that broadcasts against `x`."""
        earlier = [one for one in self.values if one.shape == x.shape and one != x]
        if earlier and self.flag():
            return self.pick(earlier)
        if x.quantization or self.flag():
            return self.net.reduce("REDUCE_MAX", x, [self.axis(x)])
        shape = [self.pick([1, size]) for size in x.shape][self.rng.randint(0, len(x.shape)) :]
        return self.net.kernel(shape, 1, self.stored)

    # Steps that only move values

    def reshape(self, x):
        return self.shaped(x, self.rng.randint(1, 5))

    def reshapes(self, x):
        return self.reshape(self.reshape(x))

    def squeeze(self, x):
        axis = self.rng.randint(0, len(x.shape))
        wider = self.net.op("EXPAND_DIMS", [x, self.net.ints(axis)], np.expand_dims(np.empty(x.shape), axis).shape)
        return self.net.op("SQUEEZE", [wider], x.shape, squeeze_dims=[axis]) if self.flag() else wider

    def transpose(self, x):
        return self.net.transpose(x, self.rng.sample(range(len(x.shape)), len(x.shape)))

    def transposes(self, x):
        x = self.transpose(x)
        return self.transpose(self.shaped(x, self.rng.randint(2, 6)) if self.flag() else x)

    def wide_transpose(self, x):
        shape = [self.pick([2, 2, 3, 4]) for _ in range(self.rng.randint(4, 6))]
        return self.transpose(self.net.reshape(self.resized(x, math.prod(shape)), shape))

    def windows(self, x):
        shape = [2, self.pick([2, 3]), self.pick([2, 3]), self.pick([2, 3, 6])]
        return self.net.transpose(self.net.reshape(self.resized(x, math.prod(shape)), [1, *shape]), [0, 1, 3, 2, 4])

    def resized(self, x, size):
        count = math.prod(x.shape)
        return self.net.gather(self.net.reshape(x, [count]), self.net.random.integers(0, count, size), 0)

    def strided_slice(self, x):
        keys = []
        for size in x.shape[: self.rng.randint(1, len(x.shape))]:
            start = self.rng.randrange(-size, size)
            ranges = [slice(start, None, self.pick([1, 2, 3, -1, -2])), slice(None, start % size + 1), slice(None)]
            keys.append(self.pick([start, slice(None, None, 2), *ranges]))
        if len(keys) < len(x.shape) and self.flag():
            keys.append(...)
        if len(x.shape) < 5 and self.rng.random() < 0.3:
            keys.insert(self.rng.randint(0, len(keys)), None)
        return self.net.index(x, *keys)

    def every_other(self, x):
        axis = self.rng.randrange(len(x.shape))
        return self.net.index(x, *[slice(None)] * axis, slice(self.rng.randrange(min(x.shape[axis], 2)), None, 2))

    def slice(self, x):
        begin = [self.pick([0, self.rng.randrange(size)]) for size in x.shape]
        left = [size - start for size, start in zip(x.shape, begin, strict=True)]
        sizes = [self.pick([-1, self.rng.randint(1, most)]) for most in left]
        shape = [most if size < 0 else size for size, most in zip(sizes, left, strict=True)]
        return self.net.op("SLICE", [x, self.net.ints(begin), self.net.ints(sizes)], shape, version=5)

    def pack(self, x):
        x = x if len(x.shape) < 5 else self.shaped(x, 4)
        parts = [x, self.transposed_in_place(x), x][: self.rng.randint(1, 3)]
        return self.net.pack(parts, self.rng.randint(-len(x.shape) - 1, len(x.shape)))

    def transposed_in_place(self, x):
        return self.net.reshape(self.transpose(x), x.shape)

    def unpack(self, x):
        return self.net.unpack(x, self.axis(x))[:3]

    def split(self, x):
        axis = self.axis(x)
        first = self.rng.randint(1, x.shape[axis])
        return self.net.split(x, axis, [size for size in (first, x.shape[axis] - first) if size])

    def concatenate(self, x):
        parts = [x, self.transposed_in_place(x)]
        return self.net.concat([self.pick(parts) for _ in range(self.pick([1, 2, 3, 7]))], self.axis(x))

    def gather(self, x):
        axis = self.axis(x)
        shape = self.pick([[], [1], [2], [5], [2, 2]])
        return self.net.gather(x, self.net.random.integers(0, x.shape[axis], shape), axis)

    def frames(self, x):
        count, length, hop, start = (self.rng.randint(*limits) for limits in ((2, 5), (2, 7), (1, 4), (0, 2)))
        total = start + (count - 1) * hop + length + self.rng.randint(0, 3)
        signal = self.net.reshape(self.resized(x, total * 6), [2, total, 3])
        return self.net.gather(signal, start + hop * np.arange(count)[:, None] + np.arange(length), 1)

    def gather_nd(self, x):
        depth = self.rng.randint(1, len(x.shape))
        points = self.net.random.integers(0, x.shape[:depth], [2, 3, depth])
        return self.net.op("GATHER_ND", [x, self.net.ints(points)], [2, 3, *x.shape[depth:]])

    def reverse(self, x):
        return self.net.op("REVERSE_V2", [x, self.net.ints([self.rng.randrange(len(x.shape))])], version=3)

    def pad(self, x):
        return self.net.pad(x, [[self.pick([0, 0, 1, 2]), self.pick([0, 0, 1])] for _ in x.shape])

    def mirror_pad(self, x):
        mode = self.pick("REFLECT SYMMETRIC")
        sides = [[self.rng.randint(0, min(size - (mode == "REFLECT"), 2)) for _ in "ab"] for size in x.shape]
        return self.net.pad(x, sides, mode=mode)

    def tile(self, x):
        copies = [self.pick([1, 1, 2, 3]) for _ in x.shape]
        return self.net.op("TILE", [x, self.net.ints(copies)], np.multiply(x.shape, copies).tolist(), version=3)

    def broadcast(self, x):
        shape = [2] * (len(x.shape) < 4) + [self.pick([1, 3]) if size == 1 else size for size in x.shape]
        return self.net.op("BROADCAST_TO", [x, self.net.ints(shape)], shape, version=3 if x.quantization else 2)

    # Steps that compute

    def binary(self, x):
        op = self.pick("ADD SUB MUL" if x.quantization else "ADD SUB MUL MAXIMUM MINIMUM SQUARED_DIFFERENCE")
        operands = self.rng.sample([x, self.partner(x)], 2)
        return self.net.binary(op, *operands, **(self.activation() if len(op) == 3 else {}))

    def reduce(self, x):
        op = self.pick("REDUCE_MAX REDUCE_MIN" if x.quantization else "MEAN SUM REDUCE_MAX REDUCE_MIN")
        return self.net.reduce(op, x, [self.axis(x) for _ in range(self.rng.randint(1, 3))], self.flag())

    def reduce_and_reshape(self, x):
        axes = [self.rng.randrange(len(x.shape))]
        kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return self.net.reshape(self.net.reduce("REDUCE_MAX", x, axes, keep_dims=False), kept)

    def global_maximum(self, x):
        return self.net.reduce("REDUCE_MAX", self.image(x), self.pick([[1], [2], [1, 2]]), self.flag())

    def dense(self, x):
        settings = {"keep": self.flag(), "bias": bool(x.quantization) or self.flag(), **self.activation()}
        return self.net.linear(x, self.pick([1, 4]), stored=self.stored, **settings)

    def dense_in_parts(self, x):
        product = self.net.linear(x, 4, keep=self.flag(), bias=False)
        biased = self.net.binary("ADD", product, self.net.weights([4]), **self.activation()) if self.flag() else product
        return self.net.op(self.pick("RELU RELU6"), [biased])

    def flatten(self, x):
        size = math.prod(x.shape)
        image = self.net.op("RELU6", [self.image(x) if self.flag() else self.net.reshape(x, [1, 1, 1, size])])
        return self.dense(self.net.reshape(image, [1, size]))

    def convolve(self, x):
        x = self.image(x)
        groups = self.pick([None, 1, *(count for count in (2, 3, x.shape[3]) if x.shape[3] % count == 0)])
        groups = groups if groups is None or not x.quantization else 1
        channels = (groups or x.shape[3]) * self.pick([1, 2, 3])
        settings = {"stride": self.pick([1, 2]), "groups": groups, "stored": self.stored, **self.activation()}
        return self.net.convolve(x, channels, (self.pick([1, 3]), self.pick([1, 2])), **settings)

    def shuffle(self, x):
        x = self.image(x)
        y = self.net.convolve(x, 12, stored=self.stored) if self.flag() else self.net.linear(x, 12, bias=True)
        return self.transpose(self.net.reshape(y, [*y.shape[:3], *self.factors(12, self.rng.randint(2, 3))]))

    def lookup(self, x):
        indices = self.net.input(f"indices{len(self.net.inputs)}", [3], "int32")
        axis = self.pick([0, 1])
        return self.net.op("GATHER", [self.net.weights([4, 4]), indices], [4, 3] if axis else [3, 4], axis=axis)

    def padded_window(self, x):
        size, stride = self.pick([2, 3]), self.pick([1, 2])
        sides = [[0, 0], *[self.pick([[1, 1], [0, 1], [2, 2]])] * 2, [0, 0]]
        x = self.net.reshape(self.resized(x, 40), [1, 4, 5, 2])
        if self.flag():
            return self.net.convolve(self.net.pad(x, sides), 2, (size, size), stride=stride, padding="VALID")
        x = self.net.op(self.pick("RELU RELU TANH"), [x])
        return self.net.pool("MAX_POOL_2D", self.net.pad(x, sides, self.pick([-math.inf, -1.0])), size, stride)

    def last_convolution(self, x):
        row = self.net.reshape(x, [1, 1, 1, math.prod(x.shape)])
        return self.net.reshape(self.net.convolve(row, 3, (1, 1), stored=self.stored, **self.activation()), [1, 3])

    def dilated(self, x):
        x = self.image(x) if self.flag() else self.shaped(x, 3)
        size, rate = self.pick([2, 3]), self.pick([2, 3])
        return self.net.dilated(x, 2, size, rate, before=self.rng.randint(0, (size - 1) * rate))

    def transpose_conv(self, x):
        x = self.image(x)
        shape = [1, x.shape[1] * 2, x.shape[2] * 2, 2]
        inputs = [self.net.ints(shape), self.net.kernel([2, 2, 2, x.shape[3]], x.shape[3]), x, self.net.weights([2])]
        return self.net.op(
            "TRANSPOSE_CONV", inputs, shape, "float32", stride_w=2, stride_h=2, version=4, **self.activation()
        )

    def pool(self, x):
        return self.net.pool(self.pick("MAX_POOL_2D AVERAGE_POOL_2D"), self.image(x), 2, 1, "SAME", **self.activation())

    def matmul(self, x):
        x = x if len(x.shape) > 1 else self.shaped(x, 2)
        turn, kind = self.flag(), self.pick("computed left right")
        if kind == "computed":
            other = self.net.reduce("MEAN", x, [0]) if len(x.shape) > 2 and self.flag() else self.net.op("TANH", [x])
            return self.net.matmul(x, other, turn, not turn)
        inner = x.shape[-2 if turn == (kind == "right") else -1]
        turn_matrix = self.flag()
        shape = [inner, 3] if turn_matrix == (kind == "left") else [3, inner]
        matrix = self.net.kernel([1] * self.rng.randint(0, len(x.shape) - 2) + shape, inner, self.stored)
        return self.net.matmul(*((x, matrix, turn, turn_matrix) if kind == "right" else (matrix, x, turn_matrix, turn)))

    def matmul_by_heads(self, x):
        """A product with a constant that has one matrix for each head."""
        x = self.shaped(x, self.pick([3, 4]))
        turn, turn_matrix, is_right = self.flag(), self.flag(), self.flag()
        inner = x.shape[-2 if turn == is_right else -1]
        shape = [3, inner] if turn_matrix == is_right else [inner, 3]
        matrix = self.net.kernel([1] * self.rng.randint(0, 1) + [x.shape[-3], *shape], inner, self.stored)
        return self.net.matmul(*((x, matrix, turn, turn_matrix) if is_right else (matrix, x, turn_matrix, turn)))

    def gather_everything(self, x):
        """A GATHER_ND of every point, which may be out of order."""
        depth = self.rng.randint(1, len(x.shape))
        points = list(np.ndindex(*x.shape[:depth]))[:: self.pick([1, 1, -1])]
        return self.net.op("GATHER_ND", [x, self.net.ints([points])], [1, len(points), *x.shape[depth:]])

    def position_table(self, x):
        """The ops with which a transformer makes its position embeddings and biases from its weights."""
        net, (height, width) = self.net, (self.rng.randint(1, 7) for _ in range(2))
        options = self.pick([{}, {"align_corners": True}, {"half_pixel_centers": True}])
        inputs = [net.weights([1, 3, 4, 2]), net.ints([height, width])]
        table = net.op(
            self.pick("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"), inputs, [1, height, width, 2], version=3, **options
        )
        table = net.op("LOGISTIC", [net.linear(table, 3, bias=self.flag(), **self.activation())])
        table = net.binary("SQUARED_DIFFERENCE", table, net.weights([3]))
        table = net.op("CUMSUM", [table, net.ints(self.axis(table))], table.shape)
        scores = net.op("SOFTMAX", [net.matmul(table, table, adj_y=True)], beta=self.pick([1.0, 0.5]))
        table = net.matmul(scores, table, adj_x=self.flag())
        is_large = net.op("GREATER", [table, net.constant(0.5)], table.shape, "bool")
        table = net.op("SELECT", [is_large, table, net.weights(table.shape)], table.shape, "float32")
        points = [[0, self.rng.randrange(height), self.rng.randrange(width)] for _ in range(5)]
        rows = net.op("GATHER_ND", [table, net.ints(points)], [5, 3])
        return net.binary("MUL", rows, net.reduce("MEAN", self.shaped(x, 1), [0]))

    def unary(self, x):
        return self.net.op(self.pick("ABS NEG SQUARE RELU_0_TO_1 TANH GELU CEIL"), [self.net.op("TANH", [x])])

    def slope(self, x):
        if self.flag():
            return self.net.op("LEAKY_RELU", [x], alpha=self.pick([0.1, 1.5, -0.3]))
        return self.net.op("PRELU", [x, self.net.kernel(x.shape[-1:], 1)]) if len(x.shape) < 5 else self.unary(x)

    def normalize(self, x):
        op = self.pick("SOFTMAX LOG_SOFTMAX L2_NORMALIZATION")
        if op == "L2_NORMALIZATION":
            x = self.net.binary("MUL", x if len(x.shape) < 5 else self.shaped(x, 4), self.pick([0.0, 1e-7, 1e-5, 2.0]))
        return self.net.op(op, [x], **({"beta": self.pick([1.0, 0.5, 2.0])} if op == "SOFTMAX" else {}))

    def with_scalar(self, x):
        op, number = self.pick(
            [("DIV", 3.0), ("DIV", 1e-6), ("MAXIMUM", 0.0), ("ADD", 0.0), ("MUL", 1.0), ("SUB", 0.0)]
        )
        return self.net.op("TANH", [self.net.binary(op, x, number)]) if number != 1e-6 else self.net.binary(op, x, 1e5)

    def power(self, x):
        x = self.net.op("LOGISTIC", [x if len(x.shape) < 5 else self.shaped(x, 4)])
        return self.net.binary("POW", x, self.pick([2.0, 3.0, 4.0, 0.5, -0.5, 1.5]))

    def add_many(self, x):
        return self.net.op("ADD_N", [x, self.transposed_in_place(x), x][: self.rng.randint(2, 3)])

    def add_broadcast(self, x):
        spread = self.net.op("BROADCAST_TO", [self.partner(x), self.net.ints(x.shape)], x.shape, version=2)
        return self.net.binary("SUB", *self.rng.sample([x, spread], 2))

    def pad_with_value(self, x):
        return self.net.pad(x, [[self.pick([0, 1]), self.pick([0, 2])] for _ in x.shape], self.pick([0.0, 1.5]))

    def select(self, x):
        mask = self.net.binary("GREATER", self.partner(x), self.net.op("NEG", [x]), dtype="bool")
        return self.net.op("SELECT_V2", [mask, x, self.partner(x)], x.shape, "float32")

    def running_sum(self, x):
        return self.net.op("CUMSUM", [x, self.net.ints(self.axis(x))], exclusive=self.flag(), reverse=self.flag())

    def constants(self, x):
        """A stretch of any other steps, on a constant."""
        value = self.net.weights(x.shape)
        for _ in range(2):
            step = self.pick(
                "transpose reshape strided_slice slice pack concatenate gather pad tile broadcast reduce unary"
            )
            value = getattr(self, step)(value if len(value.shape) in range(1, 5) else self.shaped(value, 3))
        return self.net.binary("ADD", x, self.net.reduce("MEAN", self.shaped(value, 1), [0])), value

    def from_constants(self, x):
        total, value = self.constants(x)
        return [total, self.net.binary("MUL", self.shaped(value, 1), self.net.reduce("MEAN", self.shaped(x, 1), [0]))]

    def own_shape(self, x):
        shape = self.net.op("SHAPE", [x], [len(x.shape)], "int32", out_type=2)
        return self.net.op("RESHAPE", [self.net.op("TANH", [self.shaped(x, 2)]), shape], x.shape)

    def sandwich(self, x):
        """Ops between two transposes or two reshapes that undo each other."""
        order = self.rng.sample(range(len(x.shape)), len(x.shape))
        is_turned = self.flag()
        inner = self.net.transpose(x, order) if is_turned else self.reshape(x)
        inner = self.net.binary("ADD", inner, self.binary(self.net.op("RELU6", [inner])))
        if is_turned:
            inner = getattr(self, self.pick("pad concatenate slice binary"))(inner)
        return self.net.transpose(inner, np.argsort(order).tolist()) if is_turned else self.net.reshape(inner, x.shape)


_MOVES = """reshape reshapes squeeze transpose transposes wide_transpose windows strided_slice every_other slice pack
    unpack split concatenate gather frames gather_nd reverse pad mirror_pad tile broadcast"""
_ANY_TYPE = "binary reduce reduce_and_reshape global_maximum dense flatten convolve shuffle sandwich"
_FLOAT_ONLY = """padded_window last_convolution dilated transpose_conv pool matmul unary slope normalize with_scalar
    power add_many add_broadcast pad_with_value select running_sum from_constants own_shape lookup"""
QUANTIZED_STEPS = f"{_MOVES} {_ANY_TYPE}".split()
FLOAT_STEPS = [*QUANTIZED_STEPS, *_FLOAT_ONLY.split()]
