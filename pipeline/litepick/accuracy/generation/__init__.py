"""Judges a model that writes text, by running its whole loop."""
