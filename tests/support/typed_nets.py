"""Seeded graphs of the ops and types that LiteRT 2's GPU accelerator adds, and of the forms that it gets wrong."""

import math

import numpy as np

from tests.support.random_nets import RandomNet


class TypedNet(RandomNet):
    """Each step takes a float tensor and gives one, whatever types lie between."""

    def cast(self, x, dtype="float32"):
        return self.net.op("CAST", [x], dtype=dtype)

    def mask(self, x):
        op = self.pick("GREATER LESS GREATER_EQUAL LESS_EQUAL")
        return self.net.binary(op, x, self.pick([0.1, self.net.op("NEG", [x])]), dtype="bool")

    def logic(self, x):
        op = self.pick("LOGICAL_AND LOGICAL_OR LOGICAL_NOT REDUCE_ANY REDUCE_ALL")
        if op.startswith("REDUCE"):
            return self.cast(self.net.reduce(op, self.mask(x), [self.axis(x)], self.flag()))
        return self.cast(self.net.op(op, [self.mask(x)] if op == "LOGICAL_NOT" else [self.mask(x), self.mask(x)]))

    def integers(self, x):
        dtype = self.pick("int32 int32 int32 int64")
        whole = self.cast(self.net.binary("MUL", x, 5.0), dtype)
        op = self.pick("ADD SUB MUL MAXIMUM FLOOR_DIV FLOOR_MOD SQUARED_DIFFERENCE" if dtype == "int32" else "ADD MUL")
        other = self.net.constant(self.net.random.integers(1, 5, self.pick([(), x.shape[-1:], x.shape]), dtype))
        options = {"fused_activation_function": "NONE"} if len(op) == 3 else {}
        return self.cast(self.net.binary(op, whole, other, **options))

    def moved_integers(self, x):
        whole = self.cast(self.net.binary("MUL", x, 5.0), "int32")
        made = getattr(self, self.pick("reshape transpose slice concatenate split gather tile"))(whole)
        return self.cast(made[0] if isinstance(made, list) else made)

    def arg_max(self, x):
        axis = self.axis(x)
        shape = np.delete(x.shape, axis).tolist()
        return self.cast(self.net.op("ARG_MAX", [x, self.net.ints(axis)], shape, "int32", output_type=2))

    def top_k(self, x):
        k = self.rng.randint(1, x.shape[-1])
        found = [self.net.tensor([*x.shape[:-1], k], dtype) for dtype in ("float32", "int32")]
        self.net.node("TOPK_V2", [x, self.net.ints(k)], found)
        return [found[0], self.cast(found[1])]

    def indices(self, shape):
        return self.net.input(f"indices{len(self.net.inputs)}", shape, "int32")

    def one_hot(self, _):
        indices = self.indices(self.pick([[3], [1, 3], [1, 1], [3, 1], [1, 1, 3], [2, 1, 1]]))
        values = [self.net.ints(4), self.net.constant(1.0), self.net.constant(0.0)]
        return self.net.op("ONE_HOT", [indices, *values], [*indices.shape, 4], "float32", axis=-1)

    def embedding(self, _):
        width = self.pick([3, 8])
        return self.net.op("EMBEDDING_LOOKUP", [self.indices([3]), self.net.weights([5, width])], [3, width], "float32")

    def rows(self, x):
        table = self.pick([x, self.net.weights(self.pick([[4], [4, 3], [4, 2, 3]]))])
        return self.net.gather_rows(table if table.shape[0] > 1 else self.net.weights([2, 5]), self.indices([3]))

    def scalar(self, x):
        total = self.net.reduce("MEAN", x, list(range(len(x.shape))), keep_dims=False)
        return self.net.binary(self.pick("ADD DIV"), self.pick([x, 2.0]), self.net.op("EXP", [total]))

    def between_ranks(self, x):
        shape = [self.pick([1, size, size]) for size in x.shape][self.rng.randrange(len(x.shape)) :]
        small = self.net.reshape(self.resized(x, math.prod(shape)), shape)
        first = self.pick([x, x, self.net.weights(x.shape)])
        second = self.pick([small, self.net.weights(shape)]) if first is x else small
        return self.net.binary(self.pick("ADD SUB MUL MAXIMUM"), *self.rng.sample([first, second], 2))

    def with_itself(self, x):
        return self.net.binary(self.pick("ADD SUB MUL MAXIMUM"), x, x)

    def rounding(self, x):
        return self.net.op(self.pick("ROUND CEIL FLOOR SIGN SIN ELU HARD_SWISH"), [x])

    def wide_slope(self, x):
        shape = self.pick([[1], x.shape[-1:], [1, 1, x.shape[-1]], x.shape[1:]])
        return self.net.op("PRELU", [x, self.net.weights(shape)]) if len(shape) <= len(x.shape) < 5 else self.unary(x)

    def loose_slice(self, x):
        return self.net.index(x, *(slice(0, self.pick([None, size, size + 5])) for size in x.shape))

    def joined_to_a_constant(self, x):
        return self.net.concat(self.rng.sample([x, self.net.weights(x.shape)], 2), self.axis(x))

    def groups(self, x):
        groups, each, made = self.pick([2, 3]), self.pick([1, 2, 4, 8]), self.pick([1, 3, 4, 8])
        image = self.net.reshape(self.resized(x, 9 * groups * each), [1, 3, 3, groups * each])
        return self.net.convolve(image, groups * made, self.pick([(1, 1), (3, 3)]), groups=groups)

    def pad_then_slide(self, x):
        image = self.net.reshape(self.resized(x, 64), [1, 4, 4, 4])
        sides = [[0, 0], self.pick([[1, 1], [0, 1]]), [1, 1], self.pick([[0, 0], [0, 0], [0, 4]])]
        padded = self.net.pad(image, sides, self.pick([None, None, -9.0]))
        op = self.pick("MAX_POOL_2D AVERAGE_POOL_2D convolution depthwise ADD")
        if op == "ADD":
            return self.net.binary(op, padded, self.net.op("TANH", [self.net.pad(image, sides)]))
        if op.islower():
            return self.net.convolve(padded, 8, groups=1 if op == "convolution" else None, padding="VALID")
        return self.net.pool(op, padded, 2, 1)

    def batched_product(self, x):
        rank = self.rng.randint(2, 4)
        left = [self.pick([1, 2]) for _ in range(rank - 2)]
        right = [self.pick([1, size, size]) for size in left][self.pick([0, 0, self.rng.randint(0, rank - 2)]) :]
        first, second = (self.net.reshape(self.resized(x, math.prod(s)), s) for s in ([*left, 4, 4], [*right, 4, 4]))
        second = self.pick([second, second, self.net.weights(second.shape)])
        return self.net.matmul(*self.rng.sample([first, second], 2), self.rng.random() < 0.2, self.rng.random() < 0.3)

    def choice(self, x):
        branches = [x, self.pick([self.net.constant(0.5), self.net.weights(x.shape), self.net.op("NEG", [x])])]
        stored = self.net.constant(self.net.random.random(x.shape[self.rng.randrange(len(x.shape)) :]) < 0.5)
        condition = self.pick([self.mask(x), self.mask(x), stored])
        return self.net.op("SELECT_V2", [condition, *self.rng.sample(branches, 2)], x.shape, "float32")

    def plain_sum(self, x):
        return self.net.op("CUMSUM", [x, self.net.ints(self.rng.randrange(len(x.shape)))], exclusive=False)


_STEPS = """logic integers moved_integers arg_max top_k one_hot embedding rows scalar between_ranks with_itself
    rounding wide_slope loose_slice joined_to_a_constant groups pad_then_slide batched_product choice plain_sum"""
TYPED_STEPS = _STEPS.split()
