"""Logs the run to MLflow, or keeps it for the next run if the server cannot be reached."""

import json
import os
import shlex

from litepick.config.tracking import LOCAL_STORE
from litepick.core import layout
from litepick.core.errors import LitepickError
from litepick.core.files import write_atomically
from litepick.core.terminal import tell, warn
from litepick.dvc_support.handover import read_config
from litepick.dvc_support.registry_access import tracking_settings
from litepick.dvc_support.retry import mark_for_retry
from litepick.records.privacy import without_sample_names
from litepick.tracking.outbox import Outbox
from litepick.tracking.runs import is_databricks


def run() -> None:
    tracking = tracking_settings()
    uri = tracking.chosen_uri or LOCAL_STORE
    if tracking.chosen_uri is None and os.environ.get("CI", "").lower() not in ("", "0", "false"):
        warn("No tracking URI is set, so the MLflow history will vanish with this runner. Set MLFLOW_TRACKING_URI.")
    outbox = Outbox(layout.STATE / "outbox")
    key = outbox.add(layout.BUNDLE, layout.REVIEW, without_sample_names(read_config("track")["settings"]))
    try:
        run_id, page = outbox.send(uri, tracking)[key]
        tell(f"Logged to MLflow. {_how_to_open(uri, page)}")
    except LitepickError as error:
        run_id = None
        mark_for_retry("track")
        warn(f"Could not log to MLflow at {uri}: {error}\nThe run is kept in {layout.STATE}/; the next run logs it.")
    write_atomically(layout.TRACKED, json.dumps({"run_id": run_id}))


def _how_to_open(uri: str, page: str) -> str:
    if is_databricks(uri):
        return f"Open the experiment {page} in your workspace."
    if uri.startswith("http"):
        return f"Open {uri.rstrip('/')}{page}"
    store = "" if uri == LOCAL_STORE else f" --backend-store-uri {shlex.quote(uri)}"
    return f"Run `mlflow ui{store}`, then open http://127.0.0.1:5000{page}"
