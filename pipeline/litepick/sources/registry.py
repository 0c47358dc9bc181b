"""Fetches models from MLflow: `models:/NAME/VERSION`, `models:/NAME@ALIAS` and `runs:/RUN/PATH`."""

import re
from pathlib import Path

from litepick.config.model import MLFLOW_SCHEMES
from litepick.core.errors import ModelError
from litepick.core.worker import Worker, WorkerFailed

_UNPINNED_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[^/]+)|/(?P<stage>(?!\d+/?$)[^/]+))/?")
_MODEL_FILES = ("*.keras", "*.h5", "*.hdf5", "saved_model.pb", "*.pt2", "*.onnx", "*.tflite")
_SECONDS_TO_PIN = 120


def is_model_uri(path: str) -> bool:
    return path.startswith(MLFLOW_SCHEMES)


def pin_model_uri(uri: str) -> str:
    """Replaces an alias, a stage or `latest` with the version that it stands for now. Other URIs are fixed."""
    unpinned = _UNPINNED_URI.fullmatch(uri)
    if unpinned is None:
        return uri
    try:
        with _worker(_SECONDS_TO_PIN) as worker:
            version = worker.call(_find_version, unpinned["name"], unpinned["alias"], unpinned["stage"])
    except WorkerFailed as failure:
        raise _unreachable(uri, failure.detail) from failure
    if version is None:
        raise _unreachable(uri, "it has no such version")
    return f"models:/{unpinned['name']}/{version}"


def model_name(uri: str) -> str:
    parts = re.split("[/@]", uri.partition(":/")[2].strip("/"))
    return parts[0] if uri.startswith("models:/") else Path(parts[-1]).stem


def download(uri: str, folder: Path, timeout_s: float) -> tuple[Path, tuple[Path, ...]]:
    """Returns the model's own file or folder, and the pickles beside it.

    The files are only copied. MLflow's own loaders would unpickle, and import the artifact's code.
    """
    try:
        with _worker(timeout_s) as worker:
            worker.call(_copy, uri, folder)
    except WorkerFailed as failure:
        raise _unreachable(uri, failure.detail) from failure
    for pattern in _MODEL_FILES:
        matches = sorted(file for file in folder.rglob(pattern) if not file.name.endswith(".weights.h5"))
        if len(matches) > 1:
            names = ", ".join(file.relative_to(folder).as_posix() for file in matches)
            raise ModelError(f"{uri} holds several models: {names}. Name one with a runs:/RUN/PATH URI.")
        if matches:
            model = matches[0].parent if pattern == "saved_model.pb" else matches[0]
            return model, tuple(sorted(folder.rglob("*custom_objects.cloudpickle")))
    raise ModelError(
        f"{uri} holds no .keras, .h5, SavedModel, .pt2, .onnx or .tflite. Log the model with mlflow.keras, "
        'mlflow.tensorflow, mlflow.onnx, or mlflow.pytorch and serialization_format="pt2".'
    )


def _worker(timeout_s: float) -> Worker:
    # MLflow's default retries keep a user waiting for minutes when the server is down.
    return Worker(timeout_s, {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_DISABLE_TELEMETRY": "true"})


def _unreachable(uri: str, reason: str) -> ModelError:
    return ModelError(f"Cannot get {uri} from MLflow: {reason.rstrip('.')}. Check model.path and the tracking URI.")


def _find_version(name: str, alias: str | None, stage: str) -> int | None:
    from mlflow import MlflowClient

    if alias:
        return int(MlflowClient().get_model_version_by_alias(name, alias).version)
    newest = MlflowClient().get_latest_versions(name, None if stage.lower() == "latest" else [stage])
    return max((int(entry.version) for entry in newest), default=None)


def _copy(uri: str, folder: Path) -> None:
    from mlflow.artifacts import download_artifacts

    folder.mkdir(parents=True, exist_ok=True)
    download_artifacts(uri, dst_path=str(folder))
