"""Runs a list of tasks, and launches the app again whenever a crash or a time limit leaves some undone."""

from collections.abc import Callable, Iterator, Sequence

from litepick.backends import CPU_PATHS
from litepick.core.errors import TargetError
from litepick.records.measurement import Device
from litepick.targets.app.job import Task
from litepick.targets.app.launch import Launch
from litepick.targets.app.result import Answer
from litepick.targets.bench import CandidateFailed

Reply = tuple[Answer, list[bytes]] | CandidateFailed

_KIND_OF_DEVICE = {"platform", "emulator", "manufacturer", "model", "soc_model", "api_level"}


def run_tasks(
    tasks: Sequence[Task], device: Device, launch: Callable[[Sequence[Task]], Launch]
) -> Iterator[tuple[int, Reply]]:
    """Yields each task's position and reply. A candidate that crashed or failed is left out of later launches."""
    waiting = list(range(len(tasks)))
    crash: tuple[int, CandidateFailed] | None = None
    # A pulled cable looks like a crash, so a crash counts only once the device has answered again.
    while waiting or (crash and not crash[1].accident):
        launched = launch([tasks[position] for position in waiting])
        result = launched.result
        _require_same_kind(result.device, device)
        if crash:
            yield crash
        yield from zip(waiting, result.answers, strict=False)
        answered = zip(waiting, result.answers, strict=False)
        failed = {tasks[position].job.candidate for position, (answer, _) in answered if answer.status != "ok"}
        waiting, crash = waiting[len(result.answers) :], None
        if not result.ended and (result.has_gap or not launched.failed):
            raise TargetError(
                f"The result is cut after {len(result.answers)} tasks, with no sign of a crash. Finished work is kept. "
                "The command must pass on all that the test prints or saves, and must fail when the test does."
            )
        if result.in_task:
            crash = waiting[0], _crash(tasks[waiting[0]], launched)
            failed.add(tasks[waiting[0]].job.candidate)
        elif waiting and not result.answers:
            raise TargetError("The app ended before the test ran any candidate. Run the command by hand to see why.")
        waiting = [position for position in waiting if tasks[position].job.candidate not in failed]
    if crash:
        yield crash


def _crash(task: Task, launched: Launch) -> CandidateFailed:
    """Returns the failure for a task during which the app died.

    No tool can tell a crash from a kill, so it counts as an accident unless it happened while proving an accelerator,
    when the model is the likely cause.
    """
    if launched.interrupted:
        return CandidateFailed("crashed", "the test command was ended while this ran", accident=True)
    accident = bool(task.stretches) or task.job.candidate.delegate in CPU_PATHS
    return CandidateFailed("crashed", "the app died while this ran", accident=accident)


def _require_same_kind(now: Device, first: Device) -> None:
    """Checks only the kind of device, since a farm may hand out another unit of the same model for each launch."""
    for key, value in now.model_dump(include=_KIND_OF_DEVICE).items():
        if value != getattr(first, key):
            raise TargetError(
                f"The result is from another device: its {key} is {value}, and was {getattr(first, key)}. "
                "Make the command name one device."
            )
