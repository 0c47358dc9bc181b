"""Gives a text model signatures for shorter texts, without converting it again.

`axes` says which axes of a node's operands belong together. `tracing` follows the tokens' axis through the graph by
those links, and `shortening` cuts every tensor that has it. The weights stay as they are, so they are stored once.
"""
