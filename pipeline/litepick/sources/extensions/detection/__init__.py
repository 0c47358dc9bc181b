"""Adds box decoding and suppression to a detector, so that its outputs are a list of final boxes."""
