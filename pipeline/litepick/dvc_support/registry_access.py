"""Gives a stage the address of MLflow.

The address may hold a password. That must not be stored, and a new one must not rerun a stage, so the stages' configs
have it hidden, and the settings are then composed again.
"""

import os

from litepick.config.model import ModelSettings
from litepick.config.tracking import LOCAL_STORE, TrackingSettings
from litepick.core.redact import HIDDEN
from litepick.dvc_support.handover import read_config
from litepick.sources.registry import is_model_uri


def tracking_settings() -> TrackingSettings:
    stored = read_config("track")["settings"]["tracking"]
    if HIDDEN not in str(stored):
        return TrackingSettings(**stored)

    from litepick.config.compose import compose, read_params

    return compose(read_params()).settings.tracking


def reach_registry_of(model: ModelSettings, tracking: TrackingSettings | None = None) -> None:
    """If the model is given as an MLflow URI, points MLflow's client at the project's tracking store."""
    if is_model_uri(model.path):
        os.environ["MLFLOW_TRACKING_URI"] = (tracking or tracking_settings()).chosen_uri or LOCAL_STORE
