"""Keras models that TensorFlow's own converter quantizes, as users do before they bring a file. Run in a `Worker`."""

import numpy as np

from tests.support.source_models import keras_of


def write_all(folder):
    """Writes each model in each mode, and returns the paths."""
    import tensorflow as tf

    integer_ops = {
        "int8": tf.lite.OpsSet.TFLITE_BUILTINS_INT8,
        "int16": tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8,
    }
    keras = keras_of(2)  # only its LSTM layer converts to the fused op
    keras.utils.set_random_seed(0)
    paths = []
    for build, modes in ((_vision, ("dynamic", "int8", "int16")), (_text, ("dynamic", "int8"))):
        model = build(keras)
        concrete = tf.function(model).get_concrete_function(tf.TensorSpec(model.input.shape, model.input.dtype, "x"))
        model.save(saved := str(folder / build.__name__), signatures=concrete)
        shape, random = model.input.shape, np.random.default_rng(0)
        rows = (
            np.float32(random.normal(size=(8, *shape)))
            if build is _vision
            else random.integers(0, 8, (8, *shape), "int32")
        )
        for mode in modes:
            converter = tf.lite.TFLiteConverter.from_saved_model(saved)
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            if mode in integer_ops:
                converter.representative_dataset = lambda rows=rows: ([row] for row in rows)
                converter.target_spec.supported_ops = [integer_ops[mode], tf.lite.OpsSet.TFLITE_BUILTINS]
            paths.append(folder / f"{build.__name__.lstrip('_')}_{mode}.tflite")
            paths[-1].write_bytes(converter.convert())
    return paths


def _vision(keras):
    layers = keras.layers
    image = keras.Input((16, 16, 3), batch_size=1)
    x = layers.ReLU(6)(layers.Conv2D(32, 3, strides=2)(layers.ZeroPadding2D()(image)))
    x = layers.Activation("swish")(layers.DepthwiseConv2D(7, padding="same")(x))
    x = x * layers.Conv2D(32, 1, activation="hard_sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(x))
    small = layers.LeakyReLU()(layers.Conv2D(32, 3, padding="same", groups=2)(layers.MaxPool2D()(x)))
    x = layers.Concatenate()(
        [x + layers.UpSampling2D()(small), layers.Conv2DTranspose(16, 2, 2, activation="tanh")(small)]
    )
    x = layers.UpSampling2D(interpolation="bilinear")(layers.AveragePooling2D(4)(x))
    x = layers.Dense(32, "relu")(layers.Flatten()(layers.Cropping2D(1)(x)))
    return keras.Model(image, layers.Dense(10, "softmax")(x))


def _text(keras):
    layers = keras.layers
    tokens = keras.Input((6,), batch_size=1, dtype="int32")
    x = layers.Embedding(40, 32, embeddings_initializer=keras.initializers.RandomNormal(0, 1, 0))(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
    x = layers.Conv1D(32, 3, padding="causal", dilation_rate=2)(layers.Dense(64, "gelu")(x))
    x = layers.LSTM(32, return_sequences=True)(x)
    return keras.Model(tokens, layers.Dense(8)(layers.GlobalMaxPooling1D()(x)))
