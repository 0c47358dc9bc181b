"""Tells the stages which job of a CI fleet (`litepick ci`) started them, through an environment variable."""

import json
import os
from typing import NamedTuple, Self

_VARIABLE = "LITEPICK_JOB"


class FleetJob(NamedTuple):
    commit: str
    own_stages: list[str]  # the stages that this job is there to run
    optional_stages: list[str]  # the stages that it may also run, if no other job left a result for them
    accidents: list[str]  # the config names of the stages whose results it accepts although they had an accident

    @classmethod
    def current(cls) -> Self | None:
        """Returns None outside a fleet."""
        text = os.environ.get(_VARIABLE)
        return cls(*json.loads(text)) if text else None

    def as_environment(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(self)}
