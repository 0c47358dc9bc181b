"""Models that the stock converter refuses or gets wrong. Each builder runs in a `Worker`, and takes a folder."""

import numpy as np

from litepick.core.usercode import load_module
from tests.support.source_models import ROWS, described, keras_of, noise, saved


def saved_function(folder, function, samples, root=None, **other_signatures):
    """A SavedModel of one function of the samples, with a batch of 1. Its outputs are left to the reference."""
    import tensorflow as tf

    specs = [tf.TensorSpec([1, *values.shape[1:]], values.dtype, name) for name, values in samples.items()]
    traced = tf.function(function, input_signature=specs)
    tf.saved_model.save(root or tf.Module(), str(folder / "model"), {"serving_default": traced, **other_signatures})
    return described(folder / "model", samples, {})


def arithmetic(folder):
    import tensorflow as tf

    def function(x):
        unit, edges = tf.tanh(x), [[-1.0, 0.0, 0.5]]
        whole = tf.cast(tf.abs(x[0]) * 2, tf.int32)
        return {
            **{name: getattr(tf.math, name)(unit * 0.99) for name in ("acos", "asin", "atanh", "tan")},
            **{name: getattr(tf.math, name)(x * 3) for name in ("asinh", "atan", "sinh", "cosh", "erf", "erfc")},
            "acosh": tf.math.acosh(1 + x * x),
            "bincount": tf.math.bincount(whole, minlength=3, maxlength=3, axis=-1),
            "bincount_binary": tf.math.bincount(whole, minlength=3, maxlength=3, axis=-1, binary_output=True),
            "bincount_weighted": tf.math.bincount(whole, x[0], minlength=4, maxlength=4),
            "cross": tf.linalg.cross(x, x[:, ::-1]),
            "cumprod": tf.math.cumprod(x, 1),
            "cumprod_backwards": tf.math.cumprod(x, -1, exclusive=True, reverse=True),
            "diagonal": tf.linalg.diag_part(x),
            "einsum": tf.einsum("bij,bik->bj", x, unit),
            "float64": tf.cast(tf.tanh(tf.cast(x, tf.float64)) * 2, tf.float32),
            "irfft": tf.signal.irfft(tf.complex(x[:, :, 0], x[:, :, 1]), [8]),
            "norm": tf.math.reduce_euclidean_norm(x, -1),
            "normalized": tf.math.l2_normalize(x),
            "divided_by_norm": x / tf.sqrt(tf.reduce_sum(tf.square(x))),
            "search_left": tf.searchsorted(edges, tf.round(x[:, :, 0]), "left"),
            "search_right": tf.searchsorted(edges, tf.round(x[:, :, 0]), "right"),
            "truncated": tf.truncatemod(x, -0.7),
        }

    return saved_function(folder, function, {"x": noise(5, 3)})


def pictures(folder):
    import tensorflow as tf

    def function(x):
        boxes = tf.concat([tf.sigmoid(tf.reshape(x[0, 0, :3], [3, 4])), [[-0.23, 0.1, 1.31, 0.9]]], 0)
        volume = tf.reshape(x, [1, 5, 7, 2, 2])
        return {
            **{how: tf.image.resize(x, (4, 9), how) for how in ("area", "bicubic", "gaussian", "lanczos3")},
            "antialiased": tf.image.resize(x, (2, 3), antialias=True),
            "contrast": tf.image.adjust_contrast(x, 1.5),
            "crops": tf.image.crop_and_resize(x, boxes, [0] * 4, (3, 2), extrapolation_value=2),
            "crops_nearest": tf.image.crop_and_resize(x, boxes, [0] * 4, (1, 3), "nearest"),
            "padded_pool": tf.nn.max_pool2d(x, 2, 2, [[0, 0], [1, 1], [1, 0], [0, 0]]),
            "channel_pool": tf.nn.max_pool(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
            **{
                f"{pool.__name__}_{padding}": pool(volume, (3, 2, 2), (2, 3, 1), padding)
                for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d)
                for padding in ("SAME", "VALID")
            },
        }

    return saved_function(folder, function, {"x": noise(5, 7, 4)})


def tabular(folder, version, suffix):
    layers = (keras := keras_of(version)).layers
    ids, age = keras.Input((3,), dtype="int64", name="ids"), keras.Input((1,), name="age")
    vocabulary = [40, -7, 2**40, 10, 20]
    encoded = [
        layers.IntegerLookup(vocabulary=vocabulary, output_mode="multi_hot")(ids),
        layers.IntegerLookup(vocabulary=vocabulary, output_mode="count", num_oov_indices=3)(ids),
        layers.IntegerLookup(vocabulary=[10], output_mode="tf_idf", idf_weights=[0.5])(ids),
        layers.Embedding(302, 2)(layers.IntegerLookup(vocabulary=list(range(1, 301)), mask_token=0)(ids)),
        layers.CategoryEncoding(3, "count")(layers.Discretization([-0.5, 0.5])(age)),
        layers.Normalization(mean=1, variance=2)(age),
    ]
    joined = layers.Concatenate()([layers.Activation("linear", dtype="float32")(layers.Flatten()(x)) for x in encoded])
    model = keras.Model([ids, age], {"y": layers.Dense(2, name="y")(joined)})
    samples = {"age": noise(1), "ids": np.random.default_rng(0).choice([*vocabulary, 0, 3, 300, 999, -9], (ROWS, 3))}
    path = folder / f"model{suffix}"
    model.save(str(path)) if suffix or version == 2 else model.export(str(path), verbose=False)
    return described(path, samples, model.predict([samples["ids"], samples["age"]], verbose=0))


def tensorflow_1_table(folder):
    import tensorflow as tf

    ids = np.arange(2 * ROWS).reshape(ROWS, 2) % 7
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.int64, [None, 2])
        contents = tf.lookup.KeyValueTensorInitializer(np.array([5, 1]), np.float32([2, 0.5]))
        y = tf.lookup.StaticHashTable(contents, -1.0).lookup(x)
        fill = tf.compat.v1.tables_initializer()
        tf.compat.v1.saved_model.simple_save(session, str(folder / "model"), {"x": x}, {"y": y}, fill)
    return described(folder / "model", {"x": ids}, {"y": np.select([ids == 5, ids == 1], [2, 0.5], -1)})


def hashed(folder):
    keras = keras_of(3)
    ids = keras.Input((2,), dtype="int64", name="ids")
    model = keras.Model(ids, keras.layers.Embedding(4, 2, name="y")(keras.layers.Hashing(4, name="buckets")(ids)))
    return saved(model, folder / "model.keras", {"ids": np.arange(2 * ROWS).reshape(ROWS, 2)}, ["y"])


def reads_text(folder, version, suffix):
    layers = (keras := keras_of(version)).layers
    line, age = keras.Input((1,), dtype="string", name="line"), keras.Input((1,), name="age")
    tokens = layers.TextVectorization(vocabulary=["a", "b"], output_sequence_length=3, name="words")(line)
    hidden = layers.Concatenate()([layers.Flatten()(layers.Embedding(4, 2)(tokens)), age])
    model = keras.Model([line, age], layers.Dense(2, name="y")(hidden))
    model.save(str(folder / f"model{suffix}"))
    return folder / f"model{suffix}"


def save_as_advised(path, version, expression):
    keras = keras_of(version)
    eval(expression, {"keras": keras, "model": keras.models.load_model(path)}).save(str(path.with_stem("cut")))
    return path.with_stem("cut")


def ops_as_layers(folder):
    layers, ops = (keras := keras_of(3)).layers, keras.ops
    x = keras.Input((4, 4, 3), name="x")
    scaled = keras.applications.resnet50.preprocess_input(x * 100) / 127.5 - 1
    inner = keras.Input((4, 4, 3))
    hidden = keras.Model(inner, 2 * ops.relu(layers.Conv2D(4, 1)(inner)) + 1)(scaled)
    hidden = layers.Add()([hidden, hidden + ops.mean(hidden, axis=[1, 2], keepdims=True)])
    hidden = layers.UnitNormalization(axis=[1, 2])(ops.concatenate([hidden[..., :2], -hidden[:, ::-1]], -1))
    hidden = ops.softmax(ops.reshape(ops.transpose(ops.image.resize(hidden, (2, 2)), (0, 3, 1, 2)), (-1, 6, 4)))
    hidden = layers.GRU(3)(layers.Masking()(ops.cast(hidden, "float32")))
    return saved(keras.Model(x, layers.Dense(2, name="y")(hidden)), folder / "model.h5", {"x": noise(4, 4, 3)}, ["y"])


def half_precision_saved_model(folder, version, policy):
    layers = (keras := keras_of(version)).layers
    x = keras.Input((5, 2), name="x", dtype="float16" if policy == "float16" else "float32")
    hidden = layers.BatchNormalization(dtype=policy)(layers.Conv1D(4, 2, activation="relu", dtype=policy)(x))
    model = keras.Model(x, {"y": layers.Dense(3, dtype=policy, name="y")(layers.LSTM(4, dtype=policy)(hidden))})
    model.save(str(folder / "model")) if version == 2 else model.export(str(folder / "model"), verbose=False)
    return described(folder / "model", {"x": noise(5, 2)}, {"y": np.float32(model(noise(5, 2))["y"])})


def detector(folder, kind):
    """Each row has 12 boxes, with a score for each of 3 classes."""
    import tensorflow as tf

    def function(x):
        corners = tf.sigmoid(x[..., :2]) - 0.2
        boxes, scores = tf.concat([corners, corners + tf.sigmoid(x[..., 2:4])], -1), tf.sigmoid(x[..., 4:])
        if kind.startswith("combined"):
            boxes = boxes[:, :, None] + ([[0.0], [0.1], [0.2]] if kind == "combined_by_class" else 0.0)
            options = {"pad_per_class": True, "clip_boxes": False} if kind == "combined_by_class" else {}
            found = tf.image.combined_non_max_suppression(boxes, scores, 3, 10, 0.4, 0.7, **options)
            return found._asdict()
        boxes, classes, best = boxes[0], tf.argmax(scores[0], -1), tf.reduce_max(scores[0], -1)
        if kind in ("masked", "masked_first"):
            boxes, classes, best = (tf.boolean_mask(each, best > 0.8) for each in (boxes, classes, best))
            if kind == "masked":
                return {"boxes": boxes, "scores": best}
        if kind == "soft":
            kept, best = tf.image.non_max_suppression_with_scores(boxes, best, 8, 0.9, 0.7, 0.5)
            return {"boxes": tf.gather(boxes, kept), "scores": best}
        kept = tf.image.non_max_suppression(boxes, best, 8, 0.4, 0.7, name="suppress")
        boxes, best = tf.gather(boxes, kept), tf.gather(best, kept)
        if kind == "doubled":
            return {"scores": tf.concat([best, best], 0)}
        size = boxes[:, 2:] - boxes[:, :2]
        found = {"boxes": tf.concat([boxes[:, :2], size], 1)[None], "scores": best, "z": tf.gather(classes, kept)}
        return {**found, "count": tf.shape(kept)[0]} if kind == "plain" else found

    return saved_function(folder, function, {"x": noise(12, 7)})


def needless_state(folder):
    """A seed, a call counter and a pruning mask that is applied at every call."""
    import tensorflow as tf

    root = tf.Module()
    root.kernel, root.calls = tf.Variable(noise(2)[:4]), tf.Variable(0.0)
    root.seed = tf.random.Generator.from_seed(0)

    def function(x):
        root.calls.assign_add(tf.reduce_sum(x))
        root.seed.normal([2])
        root.kernel.assign(root.kernel * [1.0, 0.0])
        return {"y": x @ root.kernel}

    found = saved_function(folder, function, {"x": noise(4)}, root)
    return {**found, "outputs": {"y": noise(4) @ noise(2)[:4] * [1, 0]}}


def counts_its_calls(folder):
    import tensorflow as tf

    root = tf.Module()
    root.calls = tf.Variable(0.0)
    reset = tf.function(lambda x: {"calls": root.calls.assign(x)}, input_signature=[tf.TensorSpec([], name="x")])
    return saved_function(folder, lambda x: {"y": x * root.calls.assign_add(1.0)}, {"x": noise(4)}, root, reset=reset)


def exported_with_dropout(folder):
    layers = (keras := keras_of(3)).layers
    x = keras.Input((5, 2), name="x")
    hidden = layers.LSTM(3, dropout=0.2, recurrent_dropout=0.1)(layers.GaussianNoise(0.1)(x))
    model = keras.Model(x, {"y": layers.Dropout(0.5)(hidden)})
    model.export(str(folder / "model"), verbose=False)
    return described(folder / "model", {"x": noise(5, 2)}, model(noise(5, 2)))


def fake_quantized(folder):
    import tensorflow as tf

    def function(x):
        fake = tf.quantization.fake_quant_with_min_max_args
        hidden = fake(x, -4, 4) @ fake(noise(6)[:4], -3, 3, narrow_range=True)
        return {"y": fake(tf.nn.relu(hidden), 0, 12.75)}

    return saved_function(folder, function, {"x": noise(4)})


def many_signatures(folder):
    import tensorflow as tf

    root = tf.Module()
    root.kernel = tf.Variable(np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32))

    def signature(function, shape=(None, 64), dtype=tf.float32):
        return tf.function(function, input_signature=[tf.TensorSpec(shape, dtype, "given")])

    others = {
        "again": signature(lambda given: {"y": tf.tanh(given @ root.kernel)}),
        "any_length": signature(lambda given: {"y": given + 1}, (1, None)),
        "text": signature(lambda given: {"y": tf.strings.length(given)}, dtype=tf.string),
        "train": signature(lambda given: {"y": root.kernel.assign_add(tf.transpose(given) @ given)}),
    }
    others["alias"] = others["again"]
    return saved_function(folder, lambda x: {"y": x @ root.kernel}, {"x": noise(64)}, root, **others)


def wrongly_fused(folder):
    """The converter's L2_NORMALIZATION drops the epsilon, which matters for vectors this short."""
    import tensorflow as tf

    def function(x):
        small = tf.tanh(tf.nn.softplus(x) @ noise(6)[:4]) * 1e-3
        return {"y": tf.sigmoid(tf.math.l2_normalize(small, -1, 1e-4, name="embed") * 3)}

    return saved_function(folder, function, {"x": noise(4)})


def convert_as_stock(saved_model):
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    return converter.convert()


def unconvertible(folder):
    import tensorflow as tf

    def function(x):
        with tf.name_scope("counter"):
            kernel = np.arange(8, dtype=np.int8).reshape(4, 2)
            return {"y": tf.raw_ops.BatchMatMulV3(x=x, y=kernel, Tout=tf.float32)}

    return saved_function(folder, function, {"x": noise(4)})


def with_toolkit(folder, technique, suffix):
    import tensorflow_model_optimization as toolkit

    layers = (keras := keras_of(2)).layers
    stack = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.Flatten(), layers.Dense(3)]
    model = keras.Sequential([keras.Input((6, 6, 3)), *stack])
    callbacks = []
    if technique == "quantize":
        model = toolkit.quantization.keras.quantize_model(model)
    elif technique == "prune":
        pruning = toolkit.sparsity.keras
        model = pruning.prune_low_magnitude(model, pruning.ConstantSparsity(0.5, 0, frequency=1))
        callbacks = [pruning.UpdatePruningStep()]
    else:
        clustering = toolkit.clustering.keras
        model = clustering.cluster_weights(model, 4, clustering.CentroidInitialization.LINEAR)
    model.compile("adam", "mse")
    model.fit(noise(6, 6, 3), noise(3), batch_size=4, epochs=2, callbacks=callbacks, verbose=0)
    name = model.output_names[0]
    return saved(model, folder / f"model{suffix}", {model.input_names[0]: noise(6, 6, 3)}, [name])


def needs_its_own_type(folder, dtype):
    """Adding a large number and taking it away again rounds by an amount that depends on the type."""
    keras, large = keras_of(3), {"float64": 1e9, "float16": 2000.0}[dtype]
    x = keras.Input([4], name="x")
    # The ReLU changes nothing, but keeps the two large numbers from being cancelled.
    raised = keras.layers.ReLU(dtype=dtype)(keras.layers.Rescaling(0.4, large, dtype=dtype)(x))
    model = keras.Model(x, keras.layers.Rescaling(1, -large, dtype=dtype, name="y")(raised))
    samples = {"x": noise(4)}
    model.save(folder / "model.keras")
    return described(folder / "model.keras", samples, {"y": np.asarray(model(samples["x"]))})


def differs_when_unrolled(folder):
    """A cell that sums its inputs in a loop, and doubles them where they come from an unrolled sequence."""
    (folder / "layers.py").write_text(_SUMMING_CELL)
    keras, cell = keras_of(3), load_module(str(folder / "layers.py")).Cell()
    x = keras.Input([5, 2], name="x")
    model = keras.Model(x, keras.layers.RNN(cell, name="y")(x))
    samples = {"x": noise(5, 2)}
    model.save(folder / "model.keras")
    return described(folder / "model.keras", samples, {"y": samples["x"].sum(axis=1)})


_SUMMING_CELL = """
import keras


class Cell(keras.layers.Layer):
    state_size = 2

    def call(self, x, states):
        is_unrolled = "unstack" in getattr(x, "name", "")
        total = states[0] + x * (2 if is_unrolled else 1)
        return total, [total]
"""
