"""Checks the accuracy and predicts the coverage of every variant, without a device."""
