"""The clock that the measuring logic reads. A simulation replaces it to pass hours in a moment."""

from typing import Protocol


class Clock(Protocol):
    """The standard `time` module satisfies this protocol."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...
