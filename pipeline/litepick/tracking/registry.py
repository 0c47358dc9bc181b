"""Registers a published bundle as a version of a model in MLflow's registry."""

from pathlib import Path
from typing import Any

from litepick.core import layout
from litepick.records.source import EntryPoint, TensorSpec


def write_mlmodel(bundle: Path, entry_point: EntryPoint) -> None:
    """Writes MLflow's description of the model, with a signature. Databricks registers no folder without one."""
    import numpy as np
    from mlflow import types
    from mlflow.models import Model, ModelSignature

    def schema(tensors: list[TensorSpec]) -> Any:
        return types.Schema([types.TensorSpec(np.dtype(spec.dtype), spec.shape, spec.name) for spec in tensors])

    signature = ModelSignature(schema(entry_point.inputs), schema(entry_point.outputs))
    Model(signature=signature, flavors={"litepick": {"manifest": layout.MANIFEST_NAME}}).save(bundle / "MLmodel")


def register(client: Any, name: str, run: Any) -> None:
    from mlflow.exceptions import MlflowException

    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if not error.error_code.endswith("ALREADY_EXISTS"):
            raise
    run_id = run.info.run_id
    # Unity Catalog can search only by name. Other registries allow a quote in a name, which a filter cannot hold.
    versions = client.search_model_versions(f"run_id = '{run_id}'" if "'" in name else f"name = '{name}'")
    if not any((version.name, version.run_id) == (name, run_id) for version in versions):
        client.create_model_version(name, f"{run.info.artifact_uri}/bundle", run_id)
