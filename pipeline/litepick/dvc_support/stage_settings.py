"""Divides the settings among the stages, so that each gets only what can change its result."""

import re
from math import inf
from pathlib import Path
from typing import Any, get_args

from pydantic_core import to_jsonable_python

from litepick.backends import delegates_on
from litepick.config.accuracy import AccuracySettings
from litepick.config.base import Settings
from litepick.config.compose import compose, read_params
from litepick.config.model import ModelSettings
from litepick.config.policy import PolicySettings
from litepick.config.samples import SampleSettings
from litepick.config.settings import ProjectSettings
from litepick.config.size_budget import SizeBudget
from litepick.config.variant import VariantSettings
from litepick.core.model_formats import reject_non_model
from litepick.core.redact import redact_tree
from litepick.core.usercode import locate
from litepick.dvc_support.handover import SAMPLES_FUNCTION
from litepick.dvc_support.pointers import pull_missing
from litepick.dvc_support.registry_access import reach_registry_of
from litepick.records.artifact import Precision
from litepick.records.names import Platform
from litepick.samples.annotation_files import annotations_beside
from litepick.samples.reading import names_a_function, watched_path
from litepick.sources.hub import is_hub_name, repository
from litepick.sources.registry import is_model_uri, pin_model_uri
from litepick.targets.runners import RUNNERS

_FIRST_TO_SEARCH: dict[Precision | None, int] = {"dynamic": 0, "int8": 1}


def settings_by_stage() -> dict[str, dict[str, Any]]:
    """Returns the content of each file in build/config, by the file's name.

    In each config, `files` lists the user's files that the stage reads. `code` maps a purpose to the user's Python
    file that the stage runs for it. `command` is a command line, whose scripts also count as the user's code.
    """
    params = read_params()
    composed = compose(params)
    settings, variants, targets = composed.settings, composed.variant_keys, composed.target_keys
    # Fetch these first, because the code below looks at their contents. The samples may be `file.py:function`.
    given = (settings.model.path, settings.model.samples, settings.model.custom_layers)
    pull_missing(Path(re.sub(r"(?<=\.py):\w+$", "", name)) for name in given if name)
    model, accuracy, runtime = _pinned_model(settings), settings.accuracy, settings.runtime
    samples = [watched_path(model.samples)] if model.samples else []
    annotations = annotations_beside(model.samples)
    is_function = bool(model.samples and names_a_function(model.samples))
    code = {SAMPLES_FUNCTION: samples[0]} if is_function else {}
    code |= {"model.custom_layers": locate(model.custom_layers)} if model.custom_layers else {}
    configs: dict[str, dict[str, Any]] = {
        "convert": {
            "model": model,
            "samples": _stated_samples(settings.samples, str(params.get("overrides"))),
            "oldest_runtime": runtime.oldest if model.rewrite else None,
            "compiled_model": runtime.compiled_model and model.rewrite,
            "files": [*model.watched_files(), *samples, *annotations, *settings.samples.watched_files()],
            "samples_path": next(iter(samples), None),
            "code": code,
        },
        "coreml": {"variants": settings.coreml, "timeout_s": model.timeout_s},
        "check": {
            "variants": variants,
            "coreml": list(settings.coreml),
            "accuracy": accuracy,
            "runtime": runtime,
            "delegate": settings.delegate,
            "has_download_budget": any(budget.download_mb for budget in _size_budgets(settings.policy).values()),
            "files": accuracy.watched_files(),
            "code": _metric_code(accuracy),
        },
        "select": {
            "targets": targets,
            "policy": settings.policy,
            "platforms": settings.platforms,
            "delegate": settings.delegate,
        },
        "bundle": {"targets": targets},
        "track": {"settings": redact_tree(settings.model_copy(update={"model": model}).model_dump(mode="json"))},
        **{f"variant/{key}": _variant_settings(settings, name) for name, key in variants.items()},
        **{f"target/{key}": _target_settings(settings, name) for name, key in targets.items()},
    }
    return {name: _as_json(config) for name, config in configs.items()}


def _as_json(value: Any) -> Any:
    # Before pydantic 2.14, only `model_dump` can serialize a model that has only been built as a part of another.
    if isinstance(value, Settings):
        return value.model_dump(mode="json")
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    return to_jsonable_python(value)


def _pinned_model(settings: ProjectSettings) -> ModelSettings:
    """Returns the model's settings, with an MLflow URI or a hub name resolved to the version that it names today."""
    model = settings.model
    if is_hub_name(model.path):
        return model.model_copy(update={"path": repository.pin(model.path)})
    if not is_model_uri(model.path):
        reject_non_model(Path(model.path))
        return model
    reach_registry_of(model, settings.tracking)
    return model.model_copy(update={"path": pin_model_uri(model.path)})


def _stated_samples(samples: SampleSettings, overrides: str) -> SampleSettings:
    """Drops a `resize: stretch` that the user never chose, so that it does not override the model's own resizing.

    That was the default in every conf/samples.yaml that has no `crop_fraction`.
    """
    image = samples.image
    is_old_default = image.resize == "stretch" and "crop_fraction" not in image.model_fields_set
    if not is_old_default or re.search(r"samples\.image\b.*\bresize\s*[=:]", overrides):
        return samples
    return samples.model_copy(update={"image": image.model_copy(update={"resize": None})})


def _variant_settings(settings: ProjectSettings, name: str) -> dict[str, Any]:
    variant, accuracy = settings.variant[name], settings.accuracy
    budgets = _size_budgets(settings.policy) if name == _variant_that_searches(settings.variant) else {}
    runtime = settings.runtime.model_dump(exclude={"socs", "simulate_s"})
    config = {"name": name, "variant": variant, "runtime": runtime, "files": variant.watched_files()}
    if budgets:
        config["size_budgets"] = budgets
    if variant.uses_accuracy_gate or budgets:
        config |= {"accuracy": accuracy, "files": [*variant.watched_files(), *accuracy.watched_files()]}
        config |= {"code": _metric_code(accuracy)}
    return config


def _size_budgets(policy: PolicySettings) -> dict[str, SizeBudget]:
    """Returns each distinct budget, under the first platform that has it. The common one is under an empty name."""
    scopes: dict[SizeBudget, str] = {}
    for platform in get_args(Platform):
        if (budget := policy.on(platform).size_budget).is_set:
            scopes.setdefault(budget, "" if budget == policy.size_budget else platform)
    return {scope: budget for budget, scope in scopes.items()}


def _variant_that_searches(variants: dict[str, VariantSettings]) -> str | None:
    """Chooses the one variant that builds the files for the size budgets, so that a new budget reruns no other."""
    able = [name for name, variant in variants.items() if variant.extras and not variant.integer_io]
    return min(able, key=lambda name: (_FIRST_TO_SEARCH.get(variants[name].precision, inf), name), default=None)


def _metric_code(accuracy: AccuracySettings) -> dict[str, Path]:
    return {"accuracy.metric": locate(accuracy.metric)} if accuracy.metric else {}


def _target_settings(settings: ProjectSettings, name: str) -> dict[str, Any]:
    target = settings.target[name]
    platforms, runtime = RUNNERS[target.runner].platforms, settings.runtime
    possible = {delegate for platform in platforms for delegate in delegates_on(platform)}
    return {
        "name": name,
        "target": target,
        "delegate": settings.delegate.model_dump(include=possible),
        # Only LiteRT 2 is measured differently, so a change from one earlier runtime to another reruns nothing.
        "compiled_model_runtime": runtime.android if runtime.compiled_model and "android" in platforms else None,
        "measure": settings.measure,
        "accuracy": settings.accuracy.model_dump(include={"max_delegate_error"}),
        "files": target.watched_files(),
        # The `app` runner's command is a build tool, which does no measuring itself, so its scripts do not count.
        "command": target.command if target.runner == "command" else [],
    }
