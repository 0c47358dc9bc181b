"""Registers a published bundle as a version of a model in MLflow's registry."""

from pathlib import Path
from typing import Any

from litepick.core import layout
from litepick.records.source import Source, TensorSpec


def write_mlmodel(bundle: Path, source: Source) -> None:
    """Writes MLflow's description of the model, with a signature. Databricks registers no folder without one.

    A generator's signature is that of the loaders' `generate`: a prompt or a recording goes in, and a text comes out.
    """
    import numpy as np
    from mlflow import types
    from mlflow.models import Model, ModelSignature

    def schema(tensors: list[TensorSpec]) -> Any:
        return types.Schema([types.TensorSpec(np.dtype(spec.dtype), spec.shape, spec.name) for spec in tensors])

    def string(name: str) -> Any:
        return types.Schema([types.ColSpec("string", name)])

    first = source.main_entry_point
    if source.generation:
        sound = TensorSpec(name="sound", shape=[-1], dtype="float32")
        signature = ModelSignature(string("prompt") if first.text else schema([sound]), string("text"))
    else:
        signature = ModelSignature(schema(first.inputs), schema(first.outputs))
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
