"""Writes the manifest, its schema, and for each platform a folder with all that its app needs."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import TypeVar

from litepick import __version__
from litepick.backends import CPU_PATHS
from litepick.bundle.ai_pack import pack_assets, write_ai_pack
from litepick.bundle.build_files import build_files
from litepick.bundle.declarations import FLEX_ON_ANDROID, declarations
from litepick.bundle.loaders import loader_for
from litepick.bundle.self_check.build import SelfChecks, work_out_self_checks
from litepick.bundle.self_check.memo import Memo
from litepick.core.errors import ManifestError
from litepick.core.files import sha256, write_atomically
from litepick.core.layout import MANIFEST_NAME, SCHEMA_NAME, SourceFolder
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact
from litepick.records.check import Check, CheckedVariant
from litepick.records.manifest import (
    Binding,
    Loader,
    Manifest,
    Model,
    SelfCheckCase,
    ShippedArtifact,
    ShippedEntryPoint,
    ShippedPlan,
    TargetNote,
    all_steps_of,
    steps_of,
)
from litepick.records.measurement import TargetResult
from litepick.records.names import Format, Platform
from litepick.records.plan import Plan
from litepick.records.prepared import PreparedSource
from litepick.records.privacy import scrub_messages
from litepick.records.selection import Selection
from litepick.records.source import Source, TensorSpec, cut_to
from litepick.records.vision import VisionModel

_File = TypeVar("_File", ShippedArtifact, Loader, VisionModel)


def write_bundle(
    selection: Selection,
    check: Check,
    results: list[TargetResult],
    source: SourceFolder,
    folder: Path,
    memo: Memo | None = None,
) -> Manifest:
    """Writes all of dist/ but the report. The same arguments give the same bytes."""
    plans = dict(sorted(selection.plans.items()))
    names = {platform: _variants_to_ship(platform, plan, check) for platform, plan in plans.items()}
    variants = {name: check.variants[name] for shipped in names.values() for name in shipped}
    accelerated = {
        step.artifact for plan in plans.values() for step in all_steps_of(plan) if step.delegate not in CPU_PATHS
    }
    runnable = {name: _uncompiled(variant, check) for name, variant in variants.items()}
    entry_point = check.source.main_entry_point
    prepared = PreparedSource(check.source, source)
    self_checks = work_out_self_checks(runnable, accelerated, prepared, entry_point, memo)
    warnings = [*check.source.warnings, *entry_point.samples.warnings, *check.warnings, *selection.warnings]
    warnings += self_checks.warnings
    # An accident is a failure that the candidate did not cause. Only a target that had one passes its warnings on.
    warnings += [
        warning
        for result in sorted(results, key=lambda result: result.target)
        if result.accident
        for warning in result.warnings
    ]
    if any(variants[name].artifact.flex_ops for name in names.get("android", ())):
        warnings.append(FLEX_ON_ANDROID)
    artifacts = {name: _describe(name, variant, check.source, self_checks) for name, variant in variants.items()}
    for later in check.source.entry_points[1:]:
        files = {name: variant for name, variant in runnable.items() if variant.artifact.format == "tflite"}
        later_checks = work_out_self_checks(files, (), prepared, later, memo)
        warnings += later_checks.warnings
        for name in files:
            cases = later_checks.cases.get(name, [])
            artifacts[name] = _with_entry_point(artifacts[name], later.signature, later.inputs, later.outputs, cases)
    for length in entry_point.lengths.shorter if entry_point.lengths else ():
        files = {name: variant for name, variant in variants.items() if variant.artifact.has_shorter_signatures}
        shorter_checks = work_out_self_checks(files, accelerated, prepared, entry_point, memo, length)
        warnings += shorter_checks.warnings
        for name, variant in files.items():
            inputs, outputs = cut_to(variant.artifact.inputs, length.tokens), variant.artifact.outputs
            cases = shorter_checks.cases.get(name, [])
            artifacts[name] = _with_entry_point(artifacts[name], length.signature, inputs, outputs, cases)
    for name, asset in pack_assets(check.source.name, artifacts).items():
        artifacts[name] = artifacts[name].model_copy(update={"pack_asset": asset})
    # `top` is the manifest of the whole bundle. Each platform's folder gets a manifest of its own too.
    top = Manifest(
        schema_version=2 if check.source.later_signatures else 1,
        litepick_version=__version__,
        policy=selection.policy,
        model=_model(check.source, artifacts),
        artifacts={},
        platforms={},
        targets={result.target: _note(result) for result in sorted(results, key=lambda result: result.target)},
        warnings=list(dict.fromkeys(warnings)),
    )
    for platform, plan in plans.items():
        own = _for_platform(top, platform, plan, {name: artifacts[name] for name in names[platform]}, check.source)
        _write_platform(own, platform, check, folder / platform)
        if text := own.model.tokenizer_file:
            _copy_checked(source.root / text.tokenizer, text.sha256, folder / platform / text.tokenizer)
        top = _with_platform(top, platform, own)
    write_ai_pack(top, folder)
    top = scrub_messages(top)
    top.write(folder / MANIFEST_NAME)
    write_atomically(folder / SCHEMA_NAME, json.dumps(manifest_schema(), indent=2) + "\n")
    return top


def manifest_schema() -> dict[str, object]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Manifest.model_json_schema()}


def _variants_to_ship(platform: Platform, plan: Plan, check: Check) -> list[str]:
    names = [step.artifact for step in all_steps_of(plan)]
    if platform == "ios" and not check.source.generation:
        # Many iOS teams want the Core ML model for Vision or Xcode's tools, even if the chain does not use it.
        names += [name for name, variant in check.variants.items() if _is_shippable_core_ml(variant)]
    return list(dict.fromkeys(names))


def _uncompiled(variant: CheckedVariant, check: Check) -> CheckedVariant:
    """Returns the variant that a compiled file was made from, or any other variant unchanged.

    The host cannot run a compiled file, so its self-check comes from its parent, whose answers it must match.
    """
    return check.variants[str(variant.artifact.parent)] if variant.artifact.soc else variant


def _is_shippable_core_ml(variant: CheckedVariant) -> bool:
    built = variant.artifact.format != "tflite" and variant.artifact.status == "built" and variant.same_as is None
    return built and (variant.accuracy is None or variant.accuracy.status != "failed")


def _describe(name: str, variant: CheckedVariant, source: Source, self_checks: SelfChecks) -> ShippedArtifact:
    artifact = variant.artifact
    assert artifact.sha256 and artifact.precision and artifact.bytes is not None, f"{name} was not built"
    path = Path(_file_name(source.name, name, artifact))
    accuracy = variant.accuracy or Accuracy(status="not_checked", detail="it was not run")
    entry_point = source.main_entry_point
    return ShippedArtifact(
        format=artifact.format,
        path=path.name,
        sha256=artifact.sha256,
        bytes=artifact.bytes,
        download_bytes=artifact.download_bytes,
        precision=artifact.precision,
        # The worst rows are left out, because their row numbers mean something only under build/.
        accuracy=accuracy.model_copy(update={"worst_rows": []}),
        fp16_arithmetic=artifact.fp16_arithmetic,
        compute=artifact.compute,
        estimates=variant.estimates,
        min_runtime=artifact.min_runtime,
        float_layers=artifact.float_layers,
        rewriting=artifact.rewriting,
        flex_ops=artifact.flex_ops,
        soc=artifact.soc,
        parent=artifact.parent if artifact.soc else None,
        compiler=artifact.compiler,
        compiler_options=artifact.compiler_options,
        inputs=_bindings(artifact.format, artifact.inputs, entry_point.inputs),
        outputs=_bindings(artifact.format, artifact.outputs, entry_point.outputs),
        vision=artifact.vision and artifact.vision.model_copy(update={"path": f"{path.stem}_vision{path.suffix}"}),
        self_check=self_checks.cases.get(name, []),
    )


def _with_entry_point(
    artifact: ShippedArtifact,
    signature: str,
    inputs: list[TensorSpec],
    outputs: list[TensorSpec],
    cases: list[SelfCheckCase],
) -> ShippedArtifact:
    taken, given = ([Binding(**dict(spec)) for spec in specs] for specs in (inputs, outputs))
    described = {signature: ShippedEntryPoint(inputs=taken, outputs=given, self_check=cases)}
    return artifact.model_copy(update={"entry_points": artifact.entry_points | described})


def _file_name(model: str, variant: str, artifact: Artifact) -> str:
    """Returns a name such as `digits_int8.tflite`.

    The variant's name is left out if it would repeat the format, or if the source was quantized already.
    """
    if artifact.format == "tflite":
        omit_variant = artifact.listed_as is not None and not artifact.soc
    else:
        omit_variant = variant == artifact.format
    return f"{model}.{artifact.format}" if omit_variant else f"{model}_{variant}.{artifact.format}"


def _bindings(kind: Format, in_file: list[TensorSpec], in_source: list[TensorSpec]) -> list[Binding]:
    if kind == "tflite":
        return [Binding(**dict(spec)) for spec in in_file]
    return [Binding(**dict(spec), feature=feature) for spec, feature in zip(in_source, in_file, strict=True)]


def _model(source: Source, artifacts: dict[str, ShippedArtifact]) -> Model:
    files = [artifact for artifact in artifacts.values() if artifact.format == "tflite"]
    entry_point = source.main_entry_point
    return Model(
        name=source.name,
        source_sha256=source.source_sha256,
        signature=entry_point.signature,
        labels=entry_point.labels,
        classifier=entry_point.classifier,
        text=entry_point.text,
        lengths=entry_point.lengths,
        embedding=entry_point.embedding,
        pooling=entry_point.pooling,
        detector=entry_point.detector,
        generation=source.generation,
        inputs=[_as_shipped(spec, [file.inputs for file in files]) for spec in entry_point.inputs],
        outputs=[_as_shipped(spec, [file.outputs for file in files]) for spec in entry_point.outputs],
        stateful=entry_point.stateful,
        samples=entry_point.samples,
        values=entry_point.values,
        answers=entry_point.answers,
        half_precision=entry_point.half_precision,
    )


def _as_shipped(spec: TensorSpec, files: list[list[Binding]]) -> TensorSpec:
    """Returns the source's tensor with the type and quantization of the shipped files, if they all agree on those."""
    types = {(other.dtype, other.quantization) for specs in files for other in specs if other.name == spec.name}
    if len(types) != 1:
        return spec
    dtype, quantization = types.pop()
    return spec.model_copy(update={"dtype": dtype, "quantization": quantization})


def _note(result: TargetResult) -> TargetNote:
    return TargetNote(status=result.status, reason=result.reason, device=result.device)


def _for_platform(
    top: Manifest, platform: Platform, plan: Plan, artifacts: dict[str, ShippedArtifact], source: Source
) -> Manifest:
    """Returns the manifest for one platform's own folder."""
    loader = loader_for(platform, plan.runtime)
    app = declarations(platform, plan, artifacts.values())
    shipped = ShippedPlan(
        **dict(plan),
        loader=_text_file(loader.name, loader.text()),
        build_files=[_text_file(name, text) for name, text in build_files(platform, app).items()],
        app=app,
    )
    return top.model_copy(
        update={
            "model": _model(source, artifacts),
            "artifacts": artifacts,
            "platforms": {platform: shipped},
            "platform_manifests": {},
            "targets": {
                name: note for name, note in top.targets.items() if _is_relevant_to(platform, plan, name, note)
            },
        }
    )


def _text_file(name: str, text: str) -> Loader:
    return Loader(path=name, sha256=hashlib.sha256(text.encode()).hexdigest())


def _is_relevant_to(platform: Platform, plan: Plan, target: str, note: TargetNote) -> bool:
    """Whether a platform's manifest lists the target.

    A target that was never reached is listed, because its platform is unknown.
    """
    # A target of another platform is listed if its timings were used for one of the steps.
    stood_in = any(target in step.measured_on for step in steps_of(plan))
    return stood_in or note.device is None or note.device.platform == platform


def _write_platform(own: Manifest, platform: Platform, check: Check, folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    for name, artifact in own.artifacts.items():
        built = Path(str(check.variants[name].path))
        _copy_checked(built, artifact.sha256, folder / artifact.path)
        if artifact.vision and (vision := check.variants[name].artifact.vision):
            _copy_checked(built.parent / vision.path, artifact.vision.sha256, folder / artifact.vision.path)
    plan = own.platforms[platform]
    assert plan.app is not None
    loader = loader_for(platform, plan.runtime)
    for name, text in {loader.name: loader.text(), **build_files(platform, plan.app)}.items():
        (folder / name).write_bytes(text.encode())
    scrub_messages(own.for_the_app()).write(folder / MANIFEST_NAME)


def _copy_checked(built: Path, checked_sha256: str, destination: Path) -> None:
    if not built.exists() or sha256(built) != checked_sha256:
        raise ManifestError(f"{built} is not the file that was checked. Run `dvc checkout`, then `dvc repro`.")
    _copy(built, destination)


def _copy(origin: Path, destination: Path) -> None:
    # Copy the contents and not the permissions, because files in DVC's cache are read-only or are links.
    if origin.is_dir():
        shutil.copytree(origin, destination, copy_function=shutil.copyfile)
    else:
        shutil.copyfile(origin, destination)


def _with_platform(top: Manifest, platform: Platform, own: Manifest) -> Manifest:
    """Adds a platform's manifest to the top one.

    A file that several platforms ship keeps the path of its first copy.
    """
    plan = own.platforms[platform]
    assert plan.loader is not None
    artifacts = {name: _under(platform, item) for name, item in own.artifacts.items() if name not in top.artifacts}
    moved = {
        "loader": _under(platform, plan.loader),
        "build_files": [_under(platform, file) for file in plan.build_files],
    }
    model = top.model
    for field in ("text", "generation"):
        if (described := getattr(model, field)) and not top.platforms:
            moved_tokenizer = described.model_copy(update={"tokenizer": f"{platform}/{described.tokenizer}"})
            model = model.model_copy(update={field: moved_tokenizer})
    return top.model_copy(
        update={
            "model": model,
            "artifacts": top.artifacts | artifacts,
            "platforms": top.platforms | {platform: plan.model_copy(update=moved)},
            "platform_manifests": top.platform_manifests | {platform: f"{platform}/{MANIFEST_NAME}"},
        }
    )


def _under(folder: str, file: _File) -> _File:
    """Returns a copy of the record with `folder` put before its paths."""
    update: dict[str, object] = {"path": f"{folder}/{file.path}"}
    if isinstance(file, ShippedArtifact) and file.vision:
        update["vision"] = _under(folder, file.vision)
    return file.model_copy(update=update)
