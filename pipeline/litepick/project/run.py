"""`litepick run` runs `dvc repro`, and measures on several devices at the same time."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from filelock import FileLock, Timeout

from litepick.config.compose import Composed, read_params
from litepick.core import layout
from litepick.core.errors import LitepickError
from litepick.core.terminal import tell
from litepick.dvc_support.command import AFTER_MEASURING, dvc, dvc_with_events
from litepick.dvc_support.outputs import require_only_configs
from litepick.dvc_support.repair import clear_torn_files
from litepick.project.display import Display
from litepick.project.recording import record

# Each target needs a DVC process and a stage's process, which together take about 200 MB.
_MAX_PARALLEL_TARGETS = 16


def run_pipeline(overrides: Sequence[str], *, verbose: bool = False) -> bool:
    read_params()  # this raises outside a project, before anything is written to the folder
    try:
        lock = FileLock(layout.STATE / "run.lock").acquire(blocking=False)
    except Timeout:
        raise LitepickError("Another `litepick run` is running in this project. Wait for it to end.") from None
    with lock:
        composed = record(overrides)
        clear_torn_files()
        require_only_configs()
        published_before = _time_of_last_publish()
        if verbose:
            succeeded = _reproduce(composed, dvc)
        else:
            with Display(_stages(composed)) as display:
                succeeded = _reproduce(composed, lambda *arguments: dvc_with_events(display.listener(), *arguments))
                display.finish(succeeded)
        if succeeded and _time_of_last_publish() == published_before:
            _show_last_decision()
        return succeeded


def _stages(composed: Composed) -> list[str]:
    quantize = (f"quantize@{key}" for key in composed.variant_keys.values())
    measure = (f"measure@{key}" for key in composed.target_keys.values())
    return ["configure", "convert", *quantize, "coreml", "check", *measure, *AFTER_MEASURING]


def _reproduce(composed: Composed, run_dvc: Callable[..., bool]) -> bool:
    # Local targets are measured in the last `dvc repro`, because driving other devices would disturb their timings.
    remote = [key for name, key in composed.target_keys.items() if composed.settings.target[name].runner != "local"]
    if len(remote) < 2:
        return run_dvc("repro")
    if not run_dvc("repro", "check"):
        return False
    with ThreadPoolExecutor(_MAX_PARALLEL_TARGETS) as pool:
        measured = list(pool.map(lambda key: run_dvc("--wait-for-lock", "repro", "-s", f"measure@{key}"), remote))
    # `configure` must not run again, or an optional target that was just skipped would be tried a second time.
    return all(measured) and run_dvc("repro", "-s", "measure", *AFTER_MEASURING)


def _time_of_last_publish() -> int | None:
    log = layout.LOGS / "publish.log"
    return log.stat().st_mtime_ns if log.exists() else None


def _show_last_decision() -> None:
    from litepick.report.summary import Summary
    from litepick.report.text import as_terminal_text, next_step_line

    summary = Summary.read(layout.SUMMARY)
    tell(as_terminal_text(summary))
    tell(f"{layout.DIST}/ is up to date.\n{next_step_line(summary)}")
