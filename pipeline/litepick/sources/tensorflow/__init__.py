"""Code that Keras models and SavedModels share. These modules import TensorFlow, so only the worker loads them."""
