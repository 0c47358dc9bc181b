"""A variant, a delegate and its options."""

import json

from litepick.records.base import Record
from litepick.records.names import Delegate, Options


class Candidate(Record):
    variant: str
    delegate: Delegate
    options: Options  # every setting, spelled out: see `litepick.config.delegate`

    @property
    def label(self) -> str:
        """A text that no other candidate has, such as `int8 on xnnpack (allow_fp16=false, threads=2)`."""
        settings = (
            f"{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in sorted(self.options.items())
        )
        return f"{self.variant} on {self.delegate} ({', '.join(settings)})"

    def __hash__(self) -> int:
        return hash(self.label)
