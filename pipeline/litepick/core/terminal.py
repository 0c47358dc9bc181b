"""Shows messages and progress to the user.

Libraries print to file descriptors 1 and 2, so a stage redirects both to its log file. This module writes to a copy of
the original descriptor.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from litepick.core.redact import redact
from litepick.core.wording import in_words

T = TypeVar("T")

TERMINAL_VARIABLE = "LITEPICK_TERMINAL_FD"
# Set by `litepick run`, which reads the stages' events and draws them itself.
EVENTS_VARIABLE = "LITEPICK_EVENTS"
SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_EVENTS = 0.25
_EVENT_MARK = "\x1e"
_MAX_COLUMNS = 120


class Event(NamedTuple):
    kind: Literal["started", "status", "progress", "message", "passed", "failed"]
    text: str
    done: int = 0
    total: int = 0
    seconds_left: float = 0

    @classmethod
    def parse(cls, line: str) -> "Event | None":
        """Returns None for a line that is not an event, such as one that another program printed."""
        _, _, encoded = line.partition(_EVENT_MARK)
        try:
            return cls(*json.loads(encoded))
        except (ValueError, TypeError):
            return None

    def __str__(self) -> str:
        if self.kind != "progress":
            return self.text
        return f"{self.text}: {self.done} of {self.total}, about {in_words(self.seconds_left)} left"


def say(text: str) -> None:
    """Shows what a stage is doing. On a terminal, `litepick run` replaces the text when the stage moves on."""
    _show(Event("status", text))


def tell(text: str) -> None:
    """Shows a message that stays on the screen after the run."""
    _show(Event("message", text))


def tell_and_log(text: str) -> None:
    """Shows a message and also writes it to the stage's log. Use it for text that must not be stored in a record."""
    tell(text)
    if terminal_descriptor() is not None:
        print(redact(text), file=sys.stderr)


def warn(text: str) -> None:
    tell(f"Warning: {text}")


def mark_stage(kind: Literal["started", "passed", "failed"], stage: str) -> None:
    if _sends_events():
        _show(Event(kind, stage))


def progress(items: Iterable[T], total: int, doing: str) -> Iterator[T]:
    """Yields the items, and reports progress at intervals. Work that ends within the first interval shows nothing."""
    start = last_update = time.monotonic()
    interval = _SECONDS_BETWEEN_EVENTS if _sends_events() else SECONDS_BETWEEN_LINES
    for done, item in enumerate(items):
        if done and (now := time.monotonic()) - last_update >= interval:
            _show(Event("progress", doing, done, total, (now - start) / done * max(total - done, 0)))
            last_update = now
        yield item


def _sends_events() -> bool:
    return EVENTS_VARIABLE in os.environ and terminal_descriptor() is not None


def _show(event: Event) -> None:
    """Writes a whole line at once, so that the output of parallel stages and of CI jobs stays readable."""
    event = event._replace(text=redact(event.text))
    line = (_EVENT_MARK + json.dumps(event) if _sends_events() else str(event)) + "\n"
    descriptor = terminal_descriptor()
    if descriptor is None:
        sys.stderr.write(line)
    else:
        os.write(descriptor, line.encode(errors="replace"))


def terminal_descriptor() -> int | None:
    """Returns the descriptor that still reaches the user after `send_noise_to`, or None before that call."""
    value = os.environ.get(TERMINAL_VARIABLE)
    return int(value) if value else None


def terminal_width() -> int:
    try:
        columns = os.get_terminal_size(terminal_descriptor() or 2).columns
    except OSError:
        columns = shutil.get_terminal_size((_MAX_COLUMNS, 0)).columns
    return min(columns or _MAX_COLUMNS, _MAX_COLUMNS)


def send_noise_to(log: Path) -> None:
    """Redirects stdout and stderr to `log`, here and in workers. After that, only this module reaches the terminal."""
    log.parent.mkdir(parents=True, exist_ok=True)
    os.environ[TERMINAL_VARIABLE] = str(os.dup(2))
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o644)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)
