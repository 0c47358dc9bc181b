"""What the user sees. Libraries write to descriptors 1 and 2, which a stage points at its log file."""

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
_WIDEST = 120


class Event(NamedTuple):
    kind: Literal["started", "status", "progress", "message", "passed", "failed"]
    text: str
    done: int = 0
    total: int = 0
    seconds_left: float = 0

    @classmethod
    def parse(cls, line: str) -> "Event | None":
        """None for a line that another program printed."""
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
    """What a stage is doing. On a terminal, `litepick run` shows it only while it holds."""
    _show(Event("status", text))


def tell(text: str) -> None:
    """What the user must still see when the run is over."""
    _show(Event("message", text))


def tell_and_log(text: str) -> None:
    """Also keeps the text in the stage's log, since no record may hold it."""
    tell(text)
    if terminal_descriptor() is not None:
        print(redact(text), file=sys.stderr)


def warn(text: str) -> None:
    tell(f"Warning: {text}")


def mark_stage(kind: Literal["started", "passed", "failed"], stage: str) -> None:
    if _sends_events():
        _show(Event(kind, stage))


def progress(items: Iterable[T], total: int, doing: str) -> Iterator[T]:
    """Yields the items, and says how far it is once the work has taken a while."""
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
    """Whole lines only, so that stages that run side by side, and CI logs, stay readable."""
    event = event._replace(text=redact(event.text))
    line = (_EVENT_MARK + json.dumps(event) if _sends_events() else str(event)) + "\n"
    descriptor = terminal_descriptor()
    if descriptor is None:
        sys.stderr.write(line)
    else:
        os.write(descriptor, line.encode(errors="replace"))


def terminal_descriptor() -> int | None:
    value = os.environ.get(TERMINAL_VARIABLE)
    return int(value) if value else None


def terminal_width() -> int:
    try:
        columns = os.get_terminal_size(terminal_descriptor() or 2).columns
    except OSError:
        columns = shutil.get_terminal_size((_WIDEST, 0)).columns
    return min(columns or _WIDEST, _WIDEST)


def send_noise_to(log: Path) -> None:
    """From here on only this module reaches the terminal, in this process and in its workers."""
    log.parent.mkdir(parents=True, exist_ok=True)
    os.environ[TERMINAL_VARIABLE] = str(os.dup(2))
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o644)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)
