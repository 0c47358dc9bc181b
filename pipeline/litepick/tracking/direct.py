"""Writes runs straight into a local MLflow database, in one transaction.

MLflow's client takes a second to import and a dozen transactions for each run, which would be half of a whole pipeline
run after a policy edit. This module writes the same rows, but only into a schema on which the tests compare the two.
It leaves every other case to the client.
"""

import contextlib
import math
import os
import shutil
import sqlite3
import time
import uuid
from pathlib import Path
from urllib.parse import quote

from litepick.config.tracking import TrackingSettings
from litepick.report.summary import Summary
from litepick.tracking.database import database_file, default_artifacts
from litepick.tracking.entry import Entry, EntryFolder, Logged
from litepick.tracking.runs import EXPERIMENT_TAGS, KEY_TAG, RunContent, child_runs, experiment_name, parent_run
from litepick.tracking.views import candidates_page, saved_views

# MLflow's name for the schema of release 3.18. To add a later one, run the tests of `tracking` on that release.
_TESTED_SCHEMAS = ("f4a9b2c7d1e6",)
_WORKSPACE_VARIABLES = ("MLFLOW_WORKSPACE", "MLFLOW_ENABLE_WORKSPACES")
_URI_CHARACTERS = "%?#"  # MLflow reads the artifacts' folder as a URI, in which these have a meaning
_MAX_NAME_LENGTH = 250
_LOCK_TIMEOUT_S = 20


class _NeedsClient(Exception):
    """The database or the entry is one that this module does not handle."""


def log_directly(uri: str, files: EntryFolder, settings: TrackingSettings) -> Logged | None:
    """Logs one entry, or leaves the database as it was and returns None if MLflow's client must do it."""
    file = database_file(uri)
    if file is None or settings.register_as or any(map(os.environ.get, _WORKSPACE_VARIABLES)):
        return None
    try:
        # With `mode=rw`, a missing file is an error, where SQLite would otherwise make an empty one.
        database = sqlite3.connect(f"file:{quote(str(file.absolute()))}?mode=rw", _LOCK_TIMEOUT_S, uri=True)
        with contextlib.closing(database), database:
            database.execute("BEGIN IMMEDIATE")
            return _log(database, uri, files, settings)
    except (_NeedsClient, sqlite3.Error, OSError):
        return None


def _log(database: sqlite3.Connection, uri: str, files: EntryFolder, settings: TrackingSettings) -> Logged:
    (schema,) = database.execute("SELECT max(version_num) FROM alembic_version").fetchone()
    if schema not in _TESTED_SCHEMAS:
        raise _NeedsClient
    entry, summary = Entry.read(files.record), Summary.read(files.summary)
    experiment = _find_or_create_experiment(database, experiment_name(uri, settings.experiment, summary.source.name))
    earlier = database.execute(
        "SELECT run_uuid, status FROM runs JOIN tags USING (run_uuid) "
        "WHERE experiment_id = ? AND lifecycle_stage = 'active' AND key = ? AND value = ?",
        (experiment, KEY_TAG, entry.key),
    ).fetchone()
    if earlier:
        parent_id, status = earlier
        if status != "FINISHED":
            raise _NeedsClient
        return Logged(parent_id, candidates_page(experiment))
    parent_id = _insert_run(database, experiment, parent_run(entry, summary), entry.created_ms, _now_ms())
    for content in child_runs(entry, summary, parent_id):
        _insert_run(database, experiment, content, entry.created_ms, entry.created_ms)
    _tag_experiment(database, experiment, saved_views(summary, parent_id, entry.created_ms))
    artifacts = _artifacts_of(experiment, parent_id)
    try:
        shutil.copytree(files.artifacts, artifacts)
    except OSError:
        shutil.rmtree(artifacts.parent, ignore_errors=True)
        raise
    return Logged(parent_id, candidates_page(experiment))


def _find_or_create_experiment(database: sqlite3.Connection, name: str) -> str:
    """Returns the experiment's id. It must be active, and keep its artifacts in this project."""
    if any(character in str(Path.cwd()) for character in _URI_CHARACTERS):
        raise _NeedsClient
    found = database.execute(
        "SELECT experiment_id, lifecycle_stage, artifact_location FROM experiments "
        "WHERE name = ? AND workspace = 'default'",
        (name,),
    ).fetchone()
    if found:
        experiment = str(found[0])
        if found[1:] != ("active", str(default_artifacts(experiment))):
            raise _NeedsClient
        return experiment
    if not name.strip() or len(name) > _MAX_NAME_LENGTH:
        raise _NeedsClient
    experiment, now = str(database.execute("SELECT max(experiment_id) + 1 FROM experiments").fetchone()[0]), _now_ms()
    database.execute(
        "INSERT INTO experiments (experiment_id, name, artifact_location, lifecycle_stage, creation_time, "
        "last_update_time) VALUES (?, ?, ?, 'active', ?, ?)",
        (experiment, name, str(default_artifacts(experiment)), now, now),
    )
    _tag_experiment(database, experiment, EXPERIMENT_TAGS)
    return experiment


def _tag_experiment(database: sqlite3.Connection, experiment: str, tags: dict[str, str]) -> None:
    database.executemany(
        "INSERT OR REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)",
        [(key, value, experiment) for key, value in tags.items()],
    )


def _insert_run(database: sqlite3.Connection, experiment: str, content: RunContent, start_ms: int, end_ms: int) -> str:
    """Inserts a finished run, and returns its id."""
    run_id, points = uuid.uuid4().hex, content.points()
    if not all(math.isfinite(value) for _, _, value in points):
        raise _NeedsClient
    database.execute(
        "INSERT INTO runs (run_uuid, name, start_time, end_time, artifact_uri, experiment_id, status, lifecycle_stage, "
        "user_id, source_type, source_name, source_version, entry_point_name) "
        "VALUES (?, ?, ?, ?, ?, ?, 'FINISHED', 'active', 'unknown', 'UNKNOWN', '', '', '')",
        (run_id, content.name, start_ms, end_ms, str(_artifacts_of(experiment, run_id)), experiment),
    )
    for table, values in (("tags", {**content.tags, "mlflow.runName": content.name}), ("params", content.params)):
        database.executemany(
            f"INSERT INTO {table} (key, value, run_uuid) VALUES (?, ?, ?)",
            [(key, value, run_id) for key, value in values.items()],
        )
    # `latest_metrics` has one row for each name. The points are sorted, so the one with the highest step stays.
    for table in ("metrics", "latest_metrics"):
        database.executemany(
            f"INSERT OR REPLACE INTO {table} (key, step, value, timestamp, run_uuid, is_nan) VALUES (?, ?, ?, ?, ?, 0)",
            [(*point, start_ms, run_id) for point in sorted(points)],
        )
    return run_id


def _artifacts_of(experiment: str, run_id: str) -> Path:
    return default_artifacts(experiment) / run_id / "artifacts"


def _now_ms() -> int:
    return time.time_ns() // 10**6
