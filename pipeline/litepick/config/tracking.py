"""conf/tracking.yaml: where runs are logged."""

import os

from litepick.config.base import Settings

LOCAL_STORE = "sqlite:///mlflow.db"


class TrackingSettings(Settings):
    uri: str | None = None
    experiment: str | None = None
    register_as: str | None = None

    @property
    def chosen_uri(self) -> str | None:
        """Returns None if the user has set no URI. Callers then use `LOCAL_STORE`."""
        return self.uri or os.environ.get("MLFLOW_TRACKING_URI") or None
