"""Logs runs through MLflow's client. Call these functions in a `Worker`.

Every run has its key as a tag, and the parent run is finished last. So if the same entry is logged again, after a lost
connection or a kill, only what is missing is added.
"""

import importlib
import os
import socket
import time
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

from litepick.config.tracking import TrackingSettings
from litepick.core.errors import LitepickError
from litepick.core.importing import quick_imports
from litepick.report.summary import Summary
from litepick.tracking.database import database_file, follow_project
from litepick.tracking.entry import Entry, EntryFolder, Logged
from litepick.tracking.registry import register, write_mlmodel
from litepick.tracking.runs import (
    EXPERIMENT_TAGS,
    KEY_TAG,
    PARENT_TAG,
    RunContent,
    child_runs,
    experiment_name,
    is_databricks,
    parent_run,
)
from litepick.tracking.views import candidates_page, saved_views

_DEFAULT_PORTS = {"http": 80, "https": 443, "postgresql": 5432, "mysql": 3306, "mssql": 1433}
_ANSWER_TIMEOUT_S = 5
_RETRY_PERIOD_S = 30
# MLflow retries a request that gets 429, a 5xx or no answer. Its own limits would wait for a quarter of an hour.
_HTTP_LIMITS_TO_CONNECT = {"TIMEOUT": _ANSWER_TIMEOUT_S, "MAX_RETRIES": 3, "BACKOFF_FACTOR": 1}
_HTTP_LIMITS_TO_LOG = {"TIMEOUT": 20, "MAX_RETRIES": 4, "BACKOFF_FACTOR": 1}


def connect(uri: str) -> None:
    _require_reachable(uri)
    users_environment = dict(os.environ)

    def set_http_limits(limits: dict[str, int]) -> None:
        """Sets MLflow's limits on HTTP requests.

        Any limit that the user has set in the environment takes precedence.
        """
        variables = {f"MLFLOW_HTTP_REQUEST_{key}": str(value) for key, value in limits.items()}
        os.environ.update(variables | users_environment)

    set_http_limits(_HTTP_LIMITS_TO_CONNECT)
    with quick_imports():
        importlib.import_module("mlflow.store.tracking.sqlalchemy_store" if database_file(uri) else "mlflow")
    _client(uri).search_experiments(max_results=1)
    set_http_limits(_HTTP_LIMITS_TO_LOG)


def _require_reachable(uri: str) -> None:
    """Fails quickly if the server is down. MLflow would take seconds to import, and retry a database for minutes."""
    address = urlsplit(uri)
    scheme = address.scheme.partition("+")[0]
    if address.hostname and scheme in _DEFAULT_PORTS and scheme not in getproxies():
        port = address.port or _DEFAULT_PORTS[scheme]
        try:
            socket.create_connection((address.hostname, port), _ANSWER_TIMEOUT_S).close()
        except OSError as error:
            raise LitepickError(f"the server does not answer ({error.strerror or error}).") from error


def log_entry(uri: str, files: EntryFolder, settings: TrackingSettings) -> Logged:
    """Logs one entry, and starts again after a server error.

    MLflow never resends a request that creates a run, because the first may have taken effect. Starting again looks
    the run up by its key, and so finds out whether it did.
    """
    from mlflow.exceptions import MlflowException

    first_failure = None
    while True:
        try:
            return _log_what_is_missing(uri, files, settings)
        except MlflowException as error:
            first_failure = first_failure or time.monotonic()
            is_temporary = error.get_http_status_code() >= 500 and not database_file(uri)
            if not is_temporary or time.monotonic() - first_failure > _RETRY_PERIOD_S:
                raise
        time.sleep(1)
        _require_reachable(uri)


def _log_what_is_missing(uri: str, files: EntryFolder, settings: TrackingSettings) -> Logged:
    client = _client(uri)
    entry, summary = Entry.read(files.record), Summary.read(files.summary)
    name = experiment_name(uri, settings.experiment, summary.source.name)
    experiment = _find_or_create_experiment(client, uri, name)
    page = name if is_databricks(uri) else candidates_page(experiment)
    parent = next(iter(_runs_tagged(client, experiment, KEY_TAG, entry.key)), None)
    if parent and parent.info.status == "FINISHED":
        return Logged(parent.info.run_id, page)
    parent = _log_run(client, experiment, parent, parent_run(entry, summary), entry.created_ms)
    parent_id: str = parent.info.run_id
    existing_children = {
        run.data.tags.get(KEY_TAG): run for run in _runs_tagged(client, experiment, PARENT_TAG, parent_id)
    }
    for content in child_runs(entry, summary, parent_id):
        child = existing_children.get(content.tags[KEY_TAG])
        if child is None or child.info.status != "FINISHED":
            child = _log_run(client, experiment, child, content, entry.created_ms)
            client.set_terminated(child.info.run_id, end_time=entry.created_ms)
    registered_name = None if summary.problems else settings.register_as
    if registered_name:
        write_mlmodel(files.bundle, summary.source)
    try:
        client.log_artifacts(parent_id, str(files.artifacts))
    except ModuleNotFoundError as error:
        raise LitepickError(
            f"its artifacts go to {urlsplit(parent.info.artifact_uri).scheme}://, which needs the Python package "
            f"{error.name}. Install it; for S3, `pip install boto3`."
        ) from error
    if registered_name:
        register(client, registered_name, parent)
    for tag, view in saved_views(summary, parent_id, entry.created_ms).items():
        client.set_experiment_tag(experiment, tag, view)
    client.set_terminated(parent_id)
    return Logged(parent_id, page)


def _client(uri: str) -> Any:
    import mlflow

    # When a server proxies the artifacts, MLflow reaches them through the global URI and not through the client's.
    mlflow.set_tracking_uri(uri)
    return mlflow.MlflowClient(uri)


def _find_or_create_experiment(client: Any, uri: str, name: str) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        return str(client.create_experiment(name, tags=EXPERIMENT_TAGS))
    if experiment.lifecycle_stage == "deleted":
        raise LitepickError(f"the experiment {name!r} was deleted. Restore it, or set tracking.experiment.")
    if file := database_file(uri):
        follow_project(file, experiment.experiment_id, experiment.artifact_location)
    return str(experiment.experiment_id)


def _runs_tagged(client: Any, experiment: str, tag: str, value: str) -> list[Any]:
    page = client.search_runs([experiment], f"tags.`{tag}` = '{value}'")
    runs = list(page)
    while page.token:
        page = client.search_runs([experiment], f"tags.`{tag}` = '{value}'", page_token=page.token)
        runs += page
    return runs


def _log_run(client: Any, experiment: str, run: Any, content: RunContent, time_ms: int) -> Any:
    """Logs the content to `run`, or to a new run if that is None, and returns the run."""
    from mlflow.entities import Metric, Param

    if run is None:
        run = client.create_run(experiment, time_ms, content.tags, content.name)
    # The timestamp is fixed, so that MLflow ignores a metric that it already has.
    metrics = [Metric(name, value, time_ms, step) for name, step, value in content.points()]
    client.log_batch(run.info.run_id, metrics, [Param(key, value) for key, value in content.params.items()])
    return run
