"""Measures latency, coverage and accuracy on a target, in the same way for every kind of machine."""
