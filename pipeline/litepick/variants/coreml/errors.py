"""The error that the check of a Core ML file raises for a file that is invalid, as opposed to inaccurate."""

from litepick.core.errors import ModelError


class InvalidModel(ModelError):
    """Core ML would refuse to compile the file."""
