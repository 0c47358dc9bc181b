"""The entry point of every stage's process. It sets up logging, runs the stage and reports how it ended."""

import gc
import importlib
import os
import sys
import traceback
from pathlib import Path

from litepick.core import layout
from litepick.core.accidents import take_accidents
from litepick.core.errors import LitepickError
from litepick.core.importing import quick_imports
from litepick.core.lifetime import die_with_parent
from litepick.core.redact import redact
from litepick.core.terminal import mark_stage, send_noise_to, warn
from litepick.dvc_support.fleet_job import FleetJob
from litepick.dvc_support.handover import config_name
from litepick.dvc_support.outputs import noting_outputs
from litepick.dvc_support.retry import mark_for_retry, run_cache_has_accident


def run_stage(name: str, *item: str) -> None:
    """Runs one stage for DVC. `item` is the variant or the target, for a stage that runs once for each of them."""
    die_with_parent(os.getppid())
    if _dvc_died_already():
        sys.exit(1)
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    address = "@".join([name, *item])
    config = config_name(name, *item)
    _refuse_another_jobs_work(address, config)
    log = layout.LOGS / f"{address}.log"
    send_noise_to(log)
    mark_stage("started", address)
    try:
        with noting_outputs(name, *item):
            _run(name, item, log)
    except BaseException:
        mark_stage("failed", address)
        raise
    if (accidents := take_accidents()) and name != "configure":  # configure runs every time anyway
        mark_for_retry(config)
        for accident in accidents:
            warn(f"{address}: {accident.rstrip('.')}. That says nothing about the model, so the next run tries again.")
    mark_stage("passed", address)
    gc.freeze()  # Python would otherwise search every object for garbage as it exits


def _run(name: str, item: tuple[str, ...], log: Path) -> None:
    try:
        with quick_imports():
            stage = importlib.import_module(f"litepick.stages.{name}")
        stage.run(*item)
    except (LitepickError, OSError):
        raise
    except Exception as error:
        sys.stderr.write(redact(traceback.format_exc()))
        raise LitepickError(
            f"{name} failed with {type(error).__name__}: {error}\nThe traceback is in {log}."
        ) from error


def _refuse_another_jobs_work(address: str, config: str) -> None:
    """Raises if this stage belongs to another job of a CI fleet.

    A job takes the results of other jobs' stages from the DVC remote, and must not run them.
    """
    job = FleetJob.current()
    if job is None or address in job.own_stages:
        return
    if config not in job.accidents and run_cache_has_accident(config):
        mark_for_retry(config)
        raise LitepickError(f"{address} had an accident in the job that ran it. This job restarts to use that result.")
    if address not in job.optional_stages:
        raise LitepickError(
            f"{address} is another job's work, and the DVC remote has no result of it for this model, these settings "
            "and these versions of litepick and its libraries. Run that job on this commit, with the same install."
        )


def _dvc_died_already() -> bool:
    """Returns whether DVC died before this stage started.

    Process 1 adopts a process whose parent has died. In a container, however, DVC itself can be process 1.
    """
    if os.getppid() != 1 or "DVC_STAGE" not in os.environ:
        return False
    command_of_process_1 = Path("/proc/1/cmdline")
    return not command_of_process_1.exists() or b"dvc" not in command_of_process_1.read_bytes()
