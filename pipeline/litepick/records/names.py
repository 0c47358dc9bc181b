"""The names that all records share. It imports little, so that `litepick inspect` can use it."""

from typing import Literal

Platform = Literal["android", "ios", "linux", "macos"]
Delegate = str  # the name of a package in backends/
Evidence = Literal["measured", "proxy", "predicted"]
Format = Literal["tflite", "mlmodel", "mlpackage"]

OptionValue = bool | int | str | None
Options = dict[str, OptionValue]
