"""`litepick ci` splits the pipeline into jobs, which pass their results to each other through DVC's run cache.

The run cache is keyed by each stage's inputs, so a job never finds a result for another model or for other settings.
"""

from collections.abc import Iterable
from pathlib import Path

from litepick.config.compose import Composed, compose, read_params
from litepick.core.errors import ConfigError, suggest
from litepick.core.git import git_state
from litepick.dvc_support.command import AFTER_MEASURING, ask_dvc, dvc
from litepick.dvc_support.fleet_job import FleetJob
from litepick.dvc_support.pointers import pointer_of
from litepick.dvc_support.repair import clear_torn_files, forget_earlier_runs
from litepick.dvc_support.retry import configs_with_accidents


def target_keys() -> list[str]:
    return list(compose(read_params()).target_keys.values())


def convert_job() -> bool:
    composed = compose(read_params())
    job = _job(["convert", "coreml", "check", *(f"quantize@{key}" for key in composed.variant_keys.values())])
    return _prepare(composed) and _reproduce(job, "check") and _push()


def measure_job(key: str) -> bool:
    composed = compose(read_params())
    if key not in composed.target_keys.values():
        raise ConfigError(f"params.yaml lists no target {key!r}. {suggest(key, composed.target_keys.values())}")
    stage = f"measure@{key}"
    return _prepare(composed) and _reproduce_with_accidents(_job([stage]), stage) and _push()


def decide_job() -> bool:
    composed = compose(read_params())
    keys = composed.target_keys
    # If an optional target left no result, this job looks for the device itself, and so records that it was skipped.
    optional = [f"measure@{key}" for name, key in keys.items() if composed.settings.target[name].optional]
    job = _job(AFTER_MEASURING, optional)
    gathered = _prepare(composed) and _reproduce_with_accidents(job, "measure" if keys else "check")
    return gathered and _reproduce(job, "--single-item", *AFTER_MEASURING) and _push()


def _job(own: Iterable[str], optional: Iterable[str] = ()) -> FleetJob:
    return FleetJob(git_state().get("commit", ""), ["configure", *own], list(optional), accidents=[])


def _prepare(composed: Composed) -> bool:
    if not ask_dvc("config", "core.remote"):
        raise ConfigError("The jobs need a DVC remote. Run `dvc remote add -d storage URL`, and commit .dvc/config.")
    clear_torn_files()
    # A committed dvc.lock would make DVC look for its author's results instead of the other jobs'. The files that an
    # earlier run left on a CI runner would do the same.
    forget_earlier_runs()
    # A runner that keeps its folder may also hold an earlier model, which `configure` would not replace.
    model = composed.settings.model
    pointers = {pointer_of(Path(name)) for name in (model.path, model.samples) if name} - {None}
    return not pointers or dvc("pull", *sorted(map(str, pointers)))


def _reproduce_with_accidents(job: FleetJob, target: str) -> bool:
    """Runs DVC up to `target`, and also accepts those results of other jobs that had an accident.

    Such a result is stored under a marked config (see `dvc_support/retry.py`), so DVC does not find it at first, and
    stops. The job then runs DVC again with that stage's config marked, until no further such stage turns up.
    """
    while not _reproduce(job, target):
        if (accidents := configs_with_accidents()) == job.accidents or not accidents:
            return False
        job = job._replace(accidents=accidents)
    return True


def _reproduce(job: FleetJob, *arguments: str) -> bool:
    return dvc("repro", "--pull", *arguments, env=job.as_environment())


def _push() -> bool:
    return dvc("push", "--run-cache", "dvc.yaml")
