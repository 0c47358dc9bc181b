"""What the check of a Core ML file can find, apart from wrong answers."""

from litepick.core.errors import ModelError


class InvalidModel(ModelError):
    """Core ML would refuse to compile the file."""
