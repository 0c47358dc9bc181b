"""How sound becomes a model's input."""

from litepick.records.base import Record


class Sound(Record):
    """The input takes one channel, which is the mean of the recording's channels.

    Sound that is shorter than the input gets silence at its end. Sound that is longer loses its end.
    """

    rate: int  # samples per second
    full_scale: float = 1  # the input's real value for the loudest sample, such as 32768 for 16-bit integers
