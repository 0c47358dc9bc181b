"""Writes, verifies and publishes what an app is built with: the manifest, the model files and the loaders."""
