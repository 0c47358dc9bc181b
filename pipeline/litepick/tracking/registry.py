"""A published bundle as a version of a registered model."""

from pathlib import Path
from typing import Any

from litepick.core import layout
from litepick.records.source import EntryPoint, TensorSpec


def write_mlmodel(bundle: Path, entry_point: EntryPoint) -> None:
    """Databricks registers only a folder that has MLflow's own description of a model, with a signature."""
    import numpy as np
    from mlflow import types
    from mlflow.models import Model, ModelSignature

    def schema(tensors: list[TensorSpec]) -> Any:
        return types.Schema([types.TensorSpec(np.dtype(one.dtype), one.shape, one.name) for one in tensors])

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
    # Unity Catalog searches by name alone, and a name elsewhere may hold quotes, which a filter cannot.
    versions = client.search_model_versions(f"run_id = '{run_id}'" if "'" in name else f"name = '{name}'")
    if not any((version.name, version.run_id) == (name, run_id) for version in versions):
        client.create_model_version(name, f"{run.info.artifact_uri}/bundle", run_id)
