"""Translates a .tflite graph to a MIL program. Each module of ops has a table, `OPS`, and `program` joins them."""
