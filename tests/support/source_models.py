"""Small Keras models and SavedModels, each with its samples and its own outputs. Build them in a `Worker`."""

from pathlib import Path

import numpy as np

ROWS = 12
BUILDERS = {}
OWN_LAYERS = """
import tensorflow as tf
import {keras} as keras

def squash(x):
    return x / (1 + tf.abs(x))

class Gain(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(name="gain", shape=shape[-1:], initializer="random_normal")

    def call(self, x):
        return x * self.gain
"""


def build(name: str, folder: Path) -> dict:
    """Saves the model and `samples.npz`. Returns the model's path, and the samples and outputs by name."""
    return BUILDERS[name](folder)


def as_keras_runs_it(path: Path) -> dict:
    """The same description for a Keras 3 file that has its samples beside it."""
    model = keras_of(3).saving.load_model(path)
    with np.load(path.with_suffix(".npz")) as file:
        samples = {tensor.name: file[tensor.name].astype(np.float32) for tensor in model.inputs}
    given = list(samples.values())
    results = model.predict(given if len(given) > 1 else given[0], verbose=0)
    outputs = dict(zip(model.output_names, results if isinstance(results, list) else [results], strict=True))
    return {"path": path, "samples": samples, "outputs": outputs}


def builder(function):
    BUILDERS[function.__name__] = function
    return function


def keras_of(version):
    import keras
    import tf_keras

    chosen = {2: tf_keras, 3: keras}[version]
    chosen.backend.clear_session()
    chosen.utils.set_random_seed(0)
    return chosen


def for_both(function):
    for version in (2, 3):
        BUILDERS[f"{function.__name__}_{version}"] = lambda folder, v=version: function(keras_of(v), folder)
    return function


def noise(*shape):
    return np.random.default_rng(len(shape)).normal(size=(ROWS, *shape)).astype(np.float32)


def described(path, samples, outputs):
    np.savez(path.parent / "samples.npz", **samples)
    return {"path": path, "samples": samples, "outputs": {name: np.asarray(value) for name, value in outputs.items()}}


def saved(model, path, samples, outputs):
    """For a model that takes its inputs, and gives its outputs, in the order of these names."""
    import tensorflow as tf

    model.save(str(path))
    given = [tf.constant(values) for values in samples.values()]
    results = tf.nest.flatten(model(given if len(given) > 1 else given[0], training=False))
    return described(path, samples, dict(zip(outputs, results, strict=True)))


def functional(keras, path, shape, *layers):
    x = start = keras.Input(shape, name="x")
    for layer in layers:
        x = layer(x)
    model = keras.Model(start, keras.layers.Activation("linear", name="y", dtype="float32")(x))
    for weight in model.non_trainable_weights:
        if "moving" in weight.name:
            weight.assign(np.random.default_rng(0).uniform(0.5, 1.5, weight.shape))
    return saved(model, path, {"x": noise(*shape)}, ["y"])


@for_both
def named_by_dict(keras, folder):
    inputs = {"Z-pixels.1": keras.Input((4,), name="Z-pixels.1"), "ids": keras.Input((3,), dtype="int32", name="ids")}
    words = keras.layers.Flatten()(keras.layers.Embedding(9, 2)(inputs["ids"]))
    hidden = keras.layers.Concatenate()([inputs["Z-pixels.1"], words])
    model = keras.Model(inputs, {"größe (m)": keras.layers.Dense(2)(hidden), "class": keras.layers.Dense(2)(hidden)})
    model.save(str(folder / "model.keras"))
    samples = {"Z-pixels.1": noise(4), "ids": np.random.default_rng(0).integers(0, 9, (ROWS, 3), dtype=np.int32)}
    return described(folder / "model.keras", samples, model.predict(samples, verbose=0))


@for_both
def sequential(keras, folder):
    layers = keras.layers
    augment = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.2)])
    model = keras.Sequential(
        [
            keras.Input((6, 6, 3), name="photo"),
            augment,
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(3, name="pet"),
        ]
    )
    model.compile("adam", loss=lambda truth, guess: guess - truth)
    return saved(model, folder / "model.h5", {"photo": noise(6, 6, 3)}, ["pet"])


@for_both
def recurrent(keras, folder):
    layers = keras.layers
    series = keras.Input((None, 3), name="series")
    x = layers.Bidirectional(layers.GRU(4, return_sequences=True))(series)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    outputs = layers.LSTM(4, return_state=True, name="memory")(layers.Dense(4, "gelu")(x))
    model = keras.Model(series, outputs)
    return saved(model, folder / "model.keras", {"series": noise(3, 3)}, ["memory", "memory_1", "memory_2"])


@for_both
def long_sequence(keras, folder):
    return functional(keras, folder / "model.keras", (300, 2), keras.layers.LSTM(3))


@for_both
def stateful(keras, folder):
    x = keras.Input((3, 2), batch_size=1, name="x")
    layer = keras.layers.GRU(4, stateful=True, name="y")
    model = keras.Model(x, layer(x))
    samples, outputs = noise(3, 2), []
    for row in samples:
        layer.reset_states()
        outputs.append(model(row[None]))
    model.save(str(folder / "model.keras"))
    return described(folder / "model.keras", {"x": samples}, {"y": np.concatenate(outputs)})


@for_both
def mixed_precision(keras, folder):
    dense = keras.layers.Dense(4, "relu", dtype="mixed_float16")
    return functional(keras, folder / "model.keras", (5,), dense)


@for_both
def own_layers(keras, folder):
    from litepick.core.usercode import load_module

    (folder / "layers.py").write_text(OWN_LAYERS.format(keras=keras.__name__))
    own = load_module(str(folder / "layers.py"))
    return functional(keras, folder / "model.keras", (5,), own.Gain(), keras.layers.Dense(2, own.squash))


def with_lambda(keras, path):
    inner = keras.Sequential([keras.Input((5,)), keras.layers.Lambda(lambda x: x * 2, output_shape=(5,), name="twice")])
    return functional(keras, path, (5,), inner, keras.layers.Dense(2))


@for_both
def lambda_h5(keras, folder):
    return with_lambda(keras, folder / "model.h5")


@for_both
def lambda_keras(keras, folder):
    return with_lambda(keras, folder / "model.keras")


@for_both
def lookup(keras, folder):
    ids = keras.Input((2,), dtype="int64", name="ids")
    rows = keras.layers.IntegerLookup(vocabulary=[10, 20, 30])(ids)
    model = keras.Model(ids, keras.layers.Embedding(4, 2, name="y")(rows))
    return saved(model, folder / "model.keras", {"ids": np.arange(2 * ROWS).reshape(ROWS, 2) % 5 * 10}, ["y"])


@builder
def subclassed(folder):
    from litepick.core.usercode import load_module

    (folder / "layers.py").write_text(
        "import keras\n"
        "class Net(keras.Model):\n"
        "    def __init__(self, **settings):\n"
        "        super().__init__(**settings)\n"
        "        self.dense = keras.layers.Dense(2)\n"
        "    def call(self, x):\n"
        "        return self.dense(x)\n"
    )
    model = load_module(str(folder / "layers.py")).Net()
    model(noise(5))
    return saved(model, folder / "model.keras", {"input": noise(5)}, ["output"])


@builder
def images(folder):
    layers = (keras := keras_of(3)).layers
    return functional(
        keras,
        folder / "model.keras",
        (13, 10, 3),
        layers.Rescaling(0.5, 0.1),
        layers.Conv2D(8, (3, 2), 2, "same", activation="relu6", bias_initializer="random_normal"),
        layers.BatchNormalization(),
        layers.ZeroPadding2D(((0, 1), (2, 0))),
        layers.DepthwiseConv2D(3, padding="same", activation="hard_swish"),
        layers.Conv2DTranspose(6, 3, 2, "same", bias_initializer="random_normal"),
        layers.PReLU("random_normal", shared_axes=[1, 2]),
        layers.SeparableConv2D(8, 3, depth_multiplier=2, activation="swish"),
        layers.AveragePooling2D(3, 2, "same"),
        layers.UpSampling2D(2, interpolation="bilinear"),
        layers.Conv2D(64, 3, dilation_rate=2, padding="same", activation="elu"),
        layers.MaxPooling2D(2, padding="same"),
        layers.UpSampling2D(2),
        layers.Cropping2D(((1, 0), (0, 2))),
        layers.Conv2DTranspose(4, 2, 3),
        layers.GroupNormalization(2),
        layers.LeakyReLU(0.1),
        layers.Conv2D(4, 5, 3, activation="softmax"),
    )


@builder
def signals(folder):
    layers = (keras := keras_of(3)).layers
    return functional(
        keras,
        folder / "model.keras",
        (4, 5, 6, 2),
        layers.Conv3D(4, 2, padding="same", activation="softplus"),
        layers.MaxPooling3D(2, padding="same"),
        layers.Reshape((18, 4)),
        layers.Conv1D(6, 3, padding="causal", dilation_rate=2, activation="selu"),
        layers.BatchNormalization(),
        layers.AveragePooling1D(2),
        layers.Permute((2, 1)),
        layers.Dense(7, "mish"),
        layers.UnitNormalization(),
        layers.GlobalMaxPooling1D(),
        layers.Dense(3, "hard_sigmoid"),
    )


def rescaled_convolution(keras, scale, *before):
    """The converter folds the scale into the convolution's weights."""
    layers = keras.layers
    body = keras.Sequential([layers.Rescaling(scale), layers.Conv2D(2, 3)])
    return keras.Sequential([keras.Input((6, 6, 3), name="x"), *before, body, layers.Flatten()])


@for_both
def rescaling(keras, folder):
    model = rescaled_convolution(keras, 1 / 255, keras.layers.RandomFlip())
    return saved(model, folder / "model.keras", {"x": noise(6, 6, 3)}, ["y"])


@builder
def halving(folder):
    return saved(rescaled_convolution(keras_of(3), 0.5), folder / "model.keras", {"x": noise(6, 6, 3)}, ["y"])


@builder
def exported_rescaling(folder):
    rescaled_convolution(keras_of(3), 1 / 127.5).export(folder / "model", verbose=False)
    return {"path": folder / "model"}


@builder
def pixels_and_flags(folder):
    keras = keras_of(3)
    pixels, flag = keras.Input((4,), dtype="uint8", name="pixels"), keras.Input((1,), dtype="bool", name="flag")
    scores = keras.layers.Dense(3)(keras.layers.Rescaling(1 / 255)(pixels))
    scores = keras.ops.where(flag, scores, -scores)
    model = keras.Model([pixels, flag], {"scores": scores, "best": keras.ops.argmax(scores, -1)})
    samples = {"pixels": (noise(4) * 40 + 128).astype(np.uint8), "flag": noise(1) > 0}
    return saved(model, folder / "model.keras", samples, ["best", "scores"])


@builder
def two_signatures(folder):
    import tensorflow as tf

    root = tf.Module()
    root.weights = tf.Variable(noise(2)[:4])
    encode = tf.function(lambda x: {"code": x @ root.weights}, input_signature=[tf.TensorSpec([None, 4], name="x")])
    decode = tf.function(lambda code: {"x": tf.tanh(code)}, input_signature=[tf.TensorSpec([None, 2], name="code")])
    tf.saved_model.save(root, str(folder / "model"), {"encode": encode, "decode": decode})
    return described(folder / "model", {"x": noise(4)}, encode(noise(4)))


@builder
def exported_lstm(folder):
    keras = keras_of(3)
    x = keras.Input((5, 2), name="x")
    model = keras.Model(x, {"y": keras.layers.LSTM(3)(x)})
    model.export(str(folder / "model"), verbose=False)
    return described(folder / "model", {"x": noise(5, 2)}, model(noise(5, 2)))


@builder
def keras_2_saved_lstm(folder):
    keras = keras_of(2)
    return functional(keras, folder / "model", (5, 2), keras.layers.LSTM(3))


@builder
def tensorflow_1(folder):
    import tensorflow as tf

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4])
        y = tf.nn.relu(x @ tf.compat.v1.Variable(noise(2)[:4], use_resource=False))
        session.run(tf.compat.v1.global_variables_initializer())
        tf.compat.v1.saved_model.simple_save(session, str(folder / "model"), {"features": x}, {"scores": y})
        return described(folder / "model", {"features": noise(4)}, {"scores": session.run(y, {x: noise(4)})})


def _saved_function(folder, function):
    import tensorflow as tf

    traced = tf.function(function, input_signature=[tf.TensorSpec([None, 4], name="x")], autograph=False)
    tf.saved_model.save(tf.Module(), str(folder / "model"), traced)
    return traced


@builder
def needs_other_ops(folder):
    import tensorflow as tf

    _saved_function(folder, lambda x: {"y": tf.math.erfinv(x) + tf.raw_ops.BesselI0e(x=x) + tf.math.ndtri(x)})
    return described(folder / "model", {"x": noise(4)}, {})


@builder
def needs_flex(folder):
    import tensorflow as tf

    traced = _saved_function(folder, lambda x: {"y": tf.image.rgb_to_hsv(tf.sigmoid(x[:, :3]), "to_hsv")})
    return described(folder / "model", {"x": noise(4)}, traced(noise(4)))


@builder
def writes_a_file(folder):
    import tensorflow as tf

    def function(x):
        tf.io.write_file(str(folder / "written.txt"), "ran")
        return {"y": x}

    _saved_function(folder, function)
    return described(folder / "model", {"x": noise(4)}, {})


@builder
def noisy(folder):
    import tensorflow as tf

    _saved_function(folder, lambda x: {"y": x + tf.random.uniform([1, 4])})
    return described(folder / "model", {"x": noise(4)}, {})


@builder
def quantized_by_keras(folder):
    keras = keras_of(3)
    layers = keras.layers
    ids = keras.Input((6,), dtype="int32", name="ids")
    x = layers.Embedding(50, 32, embeddings_initializer="he_normal")(ids)
    x = layers.EinsumDense("abc,cde->abde", (6, 4, 8), bias_axes="de")(x)
    x = layers.Dense(64)(layers.Dense(64, "relu")(layers.Flatten()(x)))
    x = layers.BatchNormalization(gamma_initializer="random_normal")(layers.ReLU()(x))
    model = keras.Model(ids, layers.Dense(8, name="y")(x))
    model.quantize("int8")
    samples = {"ids": np.random.default_rng(0).integers(0, 50, (ROWS, 6), dtype=np.int32)}
    head = model.get_layer("y")
    trained = {"integers": np.asarray(head._kernel).T, "scales": 1 / np.asarray(head.kernel_scale).ravel()}
    return saved(model, folder / "model.keras", samples, ["y"]) | trained


def assigning_from_xla(folder, new_peak):
    """As JAX exports a model: one XLA call gives the output, and a value to assign to each variable."""
    import tensorflow as tf
    from tensorflow.compiler.mlir.stablehlo import stablehlo
    from tensorflow.compiler.tf2xla.python import xla

    row, seed = "tensor<1x4xf32>", "tensor<2xui32>"
    program = f"""module {{ func.func public @main(%x: {row}, %mean: {row}, %peak: {row}, %seed: {seed})
        -> ({row}, {row}, {row}, {seed}) {{
      %centred = stablehlo.subtract %x, %mean : {row}
      %y = stablehlo.add %centred, %peak : {row}
      %higher = stablehlo.maximum %x, %peak : {row}
      return %y, %mean, {new_peak}, %seed : {row}, {row}, {row}, {seed} }} }}"""
    module = stablehlo.serialize_portable_artifact_str(program, stablehlo.get_minimum_version())
    model = tf.Module()
    # No sample reaches the peak, so running the model would never show that it is state.
    model.state = [tf.Variable([[1.0, 2, 3, 4]]), tf.Variable([[9.0] * 4]), tf.Variable([1, 2], dtype=tf.uint32)]

    @tf.function(input_signature=[tf.TensorSpec([1, 4], name="x")])
    def serve(x):
        values = [x, *(variable.read_value() for variable in model.state)]
        types, shapes = [value.dtype for value in values], [value.shape for value in values]
        y, *new = xla.call_module(values, version=9, module=module, Tout=types, Sout=shapes, platforms=["CPU"])
        for variable, value in zip(model.state, new, strict=True):
            variable.assign(value)
        return {"y": y}

    tf.saved_model.save(model, str(folder / "model"), serve)
    return described(folder / "model", {"x": noise(4)}, {"y": noise(4) - [1, 2, 3, 4] + 9})


BUILDERS["xla_returns_its_variables"] = lambda folder: assigning_from_xla(folder, "%peak")
BUILDERS["xla_keeps_a_running_peak"] = lambda folder: assigning_from_xla(folder, "%higher")
BUILDERS["xla_copies_another_variable"] = lambda folder: assigning_from_xla(folder, "%mean")
