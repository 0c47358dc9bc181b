"""`samples.sound`: the rate and the scale at which the model takes sound."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from litepick.config.base import Settings

MIN_SOUND_RATE, MAX_SOUND_RATE = 1000, 768_000

SoundRate = Annotated[int, Field(ge=MIN_SOUND_RATE, le=MAX_SOUND_RATE)]


class SoundSettings(Settings):
    rate: SoundRate | None = None  # samples per second
    full_scale: PositiveFloat | None = None  # the input's value for the loudest sound
