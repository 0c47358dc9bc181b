"""Loads the user's model, turns it into one float .tflite, and gives the model's own answers on any rows."""
