"""Removes private details from records, since dist/ goes into an app.

Messages quote other programs, which name this machine's folders and may echo credentials.
"""

import functools
from typing import Any, TypeVar

from litepick.core.redact import HIDDEN, scrub
from litepick.records.base import Record

R = TypeVar("R", bound=Record)

# Names of tensors, classes and files are data that an app relies on, so only these fields are touched.
_MESSAGE_FIELDS = {
    "cannot_run", "detail", "missing", "notes", "problems", "reason", "runtime", "unchecked_because", "warnings", "why"
}  # fmt: skip


def scrub_messages(record: R) -> R:
    scrub_once = functools.cache(scrub)

    def clean(value: Any, is_message: bool) -> Any:
        if isinstance(value, dict):
            return {key: clean(item, is_message or key in _MESSAGE_FIELDS) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [clean(item, is_message) for item in value]
        return scrub_once(value) if is_message and isinstance(value, str) else value

    return record.model_validate(clean(record.model_dump(), False))


def without_sample_names(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the project's settings, with the path of the samples and the name of their label column hidden."""
    hidden = dict(settings)
    for group, key in (("model", "samples"), ("samples", "label")):
        if isinstance(settings[group][key], str):
            hidden[group] = {**settings[group], key: HIDDEN}
    return hidden
