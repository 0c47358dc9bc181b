"""Makes variants of the float .tflite, with litert-quantizer. Nothing here imports TensorFlow."""
