"""Rewrites a graph into one with the same answers, of which a delegate takes more nodes.

Start reading at `model.py`. `engine.py` decides which rewrites to keep, `editing.py` applies them, and `rules/` defines
them. A rule that replaces a node which a delegate refuses is called a cure. Only `equivalence.py` runs a model.
"""
