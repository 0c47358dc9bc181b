"""The signs by which each role of an output is recognised. Nothing here imports the gate or its measures."""
