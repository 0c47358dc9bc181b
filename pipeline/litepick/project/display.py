"""Draws the output of `litepick run`: a line for each stage and, on a terminal, a bar for each running stage."""

import time
from collections.abc import Callable, Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn
from rich.table import Column

from litepick.core.terminal import SECONDS_BETWEEN_LINES, Event
from litepick.core.wording import in_words, listed, printable

_CLOSING_STAGES = ("track", "publish")


class Display:
    """Shows the stages' progress in the terminal.

    Several DVC processes may run stages at the same time. Each process needs its own `listener`.
    """

    def __init__(self, stages: Sequence[str], console: Console | None = None) -> None:
        self._console = console or Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._width = max(map(len, stages))
        self._not_run = list(stages)
        self._shown_warnings: set[str] = set()
        self._closing_messages: list[str] = []
        self.bars = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[doing]}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
            console=self._console,
            transient=True,
            expand=True,
            refresh_per_second=4,
            disable=not self._console.is_interactive,
        )

    def __enter__(self) -> "Display":
        self.bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.bars.live.stop()

    def listener(self) -> Callable[[Event], None]:
        return _StageView(self).take

    def finish(self, succeeded: bool) -> None:
        """Removes the bars, and prints the messages of the closing stages, so that the decision comes last."""
        self.__exit__()
        if succeeded and self._not_run:
            self.print(f"Unchanged: {listed(dict.fromkeys(name.partition('@')[0] for name in self._not_run), 10)}")
        for text in self._closing_messages:
            self.print(text)

    def stage_line(self, stage: str, outcome: str) -> None:
        self._not_run = [name for name in self._not_run if name != stage]
        self.print(f"{stage:<{self._width}}  {outcome}")

    def message(self, stage: str, text: str) -> None:
        # The decision repeats the warnings of the stages, so a warning that was already shown is left out.
        new_text = "\n".join(line for line in text.split("\n") if line not in self._shown_warnings)
        self._shown_warnings.update(line for line in text.split("\n") if line.startswith("Warning: "))
        if stage in _CLOSING_STAGES:
            self._closing_messages.append(new_text)
        elif new_text:
            self.print(new_text)

    def print(self, text: str) -> None:
        self._console.print("\n".join(map(printable, text.split("\n"))))


class _StageView:
    def __init__(self, display: Display) -> None:
        self._display = display
        self._stage = ""
        self._task: TaskID | None = None
        self._started = self._last_line = time.monotonic()

    def take(self, event: Event) -> None:
        display, now = self._display, time.monotonic()
        if event.kind == "started":
            self._stage, self._started, self._last_line = event.text, now, now
            self._show_bar(Event("status", ""))
        elif event.kind == "message":
            display.message(self._stage, event.text)
        elif event.kind in ("passed", "failed"):
            self._end(event.kind == "passed", now - self._started)
        elif not display.bars.disable:
            self._show_bar(event)
        elif event.kind == "status" or now - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = now
            display.print(f"  {event}")

    def _show_bar(self, event: Event) -> None:
        bars, doing = self._display.bars, printable(str(event))
        if self._task is not None and event.total:
            bars.update(self._task, total=event.total, completed=event.done, doing=doing)
            return
        # rich cannot remove a task's total, so a new task takes its place.
        if self._task is not None:
            bars.remove_task(self._task)
        self._task = bars.add_task(printable(self._stage), total=None, doing=doing)

    def _end(self, passed: bool, seconds: float) -> None:
        if self._task is None:
            return  # DVC failed between stages
        self._display.bars.remove_task(self._task)
        self._task = None
        took = f"{seconds:.1f} s" if seconds < 60 else in_words(seconds)
        self._display.stage_line(self._stage, took if passed else f"failed after {took}")
