"""Builders of checks, target results, selections and manifests, with no model file behind them.

check = a_check(a_variant("fp32"), a_variant("int8", gpu=0.5))
pixel = a_result("pixel8", check, a_phone(), [timed("int8", "xnnpack", 9.0), failed("fp32", "gpu", "crashed")])
selection = a_selection(check, [pixel], name="sufficient", budget_ms=16)
"""

import hashlib

from litepick.config.delegate import DelegateSettings
from litepick.config.policy import PolicySettings
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact
from litepick.records.candidate import Candidate
from litepick.records.check import Check, CheckedVariant
from litepick.records.coverage import Coverage, LeftOnCpu
from litepick.records.manifest import Manifest, Model, ShippedArtifact, TargetNote, all_steps_of
from litepick.records.measurement import CurvePoint, Device, Measurement, Round, TargetResult
from litepick.records.source import HalfPrecision, SampleInfo, TensorSpec
from litepick.select.selection import select
from tests.support.entry_points import a_source

NODES = 100
INPUTS = [TensorSpec(name="image", shape=[1, 8, 8, 1], dtype="float32", range=(0, 16))]
OUTPUTS = [TensorSpec(name="digit", shape=[1, 10], dtype="float32")]
_BYTES = {"fp32": 4_000_000, "fp16": 2_000_000, "dynamic": 1_100_000, "int8": 1_000_000, "int16": 1_200_000}
_WOBBLE = (0, 1, -1, 0.5, -0.5, 0.25, -0.25)


def a_hash(text):
    return hashlib.sha256(text.encode()).hexdigest()


def a_coverage(share, evidence="predicted", **fields):
    delegated = round(share * NODES)
    left = tuple(LeftOnCpu(node, "GATHER", "not supported", f"layer_{node}") for node in range(delegated, NODES))
    return Coverage(
        evidence, delegated, NODES, **{"partitions": 1, "compute_share": share, "left_on_cpu": left, **fields}
    )


def an_accuracy(status="passed", samples="real", top1=None):
    top1 = top1 or (0.6 if status == "failed" else 0.98)
    if status == "not_checked":
        return Accuracy(status=status, samples=samples, detail="nothing here can run it")
    detail = f"top-1 is {top1}, and the source's 0.98"
    return Accuracy(status=status, samples=samples, detail=detail, rows=500, top1=top1, source_top1=0.98, error=0.01)


def a_variant(name, precision=None, *, format="tflite", accuracy=None, artifact=None, **shares_and_fields):
    """Each delegate is predicted to take every node unless a share is given, but Core ML takes only float files."""
    precision = precision or (name if name in _BYTES else "fp32")
    shares = {"cpu": 1, "xnnpack": 1, "gpu": 1, "nnapi": 1, "metal": 1, "coreml": int(precision in ("fp32", "fp16"))}
    shares = {delegate: shares_and_fields.pop(delegate, share) for delegate, share in shares.items()}
    built = {
        "name": name,
        "format": format,
        "status": "built",
        "file": f"model.{format}",
        "sha256": a_hash(name),
        "bytes": _BYTES[precision],
        "precision": precision,
        "relative_cost": {"fp32": 1, "fp16": 1, "int8": 0.5}.get(precision, 1.5),
        "inputs": INPUTS,
        "outputs": OUTPUTS,
        "min_runtime": "2.3.0" if format == "tflite" else "13.0",
    }
    coverage = {delegate: a_coverage(share, upper_bound=delegate == "nnapi") for delegate, share in shares.items()}
    return CheckedVariant(
        artifact=Artifact(**{**built, **(artifact or {})}),
        path=f"build/variants/{name}/model.{format}",
        accuracy=accuracy or an_accuracy(),
        coverage=coverage if format == "tflite" else {},
        **shares_and_fields,
    )


def a_compiled_variant(parent, soc, **fields):
    compiled = {"soc": soc, "parent": parent, "compiler": "QAIRT 2.50.40"}
    variant = a_variant(f"{parent}_{soc}", parent, artifact=compiled, **fields)
    return variant.model_copy(update={"coverage": {"npu": a_coverage(1, "proxy")}})


def an_unbuilt_variant(name, status="failed", reason="the converter aborted", format="tflite"):
    return CheckedVariant(artifact=Artifact(name=name, format=format, status=status, reason=reason))


def a_check(*variants, half_safe=True, **source):
    """By default fp32, int8 and an .mlmodel, all accurate."""
    variants = variants or (a_variant("fp32"), a_variant("int8"), a_variant("mlmodel", format="mlmodel"))
    fields = {
        "name": "digits",
        "source_sha256": a_hash("source"),
        "format": "keras",
        "signature": "serving_default",
        "inputs": INPUTS,
        "outputs": OUTPUTS,
        "samples": SampleInfo(kind="real", evaluation_rows=500, calibration_rows=100, labelled=True),
        "half_precision": HalfPrecision(safe=half_safe, detail=f"the largest value is {12 if half_safe else 90000}"),
    }
    return Check(source=a_source(**{**fields, **source}), variants={one.artifact.name: one for one in variants})


def a_phone(soc_model="Tensor G3", manufacturer="Google", model="Pixel 8", api_level=34, **fields):
    known = {"soc_model": soc_model, "manufacturer": manufacturer, "model": model, "api_level": api_level}
    return Device(**{"platform": "android", "abi": "arm64-v8a", "cores": 8, **known, **fields})


def an_iphone(model="iPhone15,2"):
    return Device(platform="ios", manufacturer="Apple", model=model, abi="arm64", cores=6)


def a_host(**fields):
    return Device(**{"platform": "linux", "soc_model": "Xeon 8488C", "abi": "x86_64", "cores": 4, **fields})


def a_mac(abi="arm64"):
    return Device(platform="macos", manufacturer="Apple", soc_model="Apple M1", abi=abi, cores=8)


def a_candidate(variant, delegate, **options):
    """The delegate's default options, but for those given."""
    merged = {**DelegateSettings().combinations(delegate)[0], **options}
    if delegate == "coreml_native":
        merged["allow_fp16"] = merged["compute_units"] != "cpu_only"
    return Candidate(variant=variant, delegate=delegate, options=merged)


def timed(variant, delegate, ms, *, hot=None, noise=0.01, share=None, load_ms=20.0, memory_mb=30.0, **options):
    """Seven rounds within `noise` of `ms`, and with `hot` a sustained run that ends there."""
    candidate = a_candidate(variant, delegate, **options)
    # Each candidate starts at its own point of the wobble, or pairing the rounds would cancel the noise.
    start = int(a_hash(candidate.label), 16) % len(_WOBBLE)
    latencies = [ms * (1 + noise) ** wobble for wobble in _WOBBLE[start:] + _WOBBLE[:start]]
    figures = {"runs": 50, "load_ms": load_ms, "first_ms": 2 * ms, "peak_memory_mb": memory_mb}
    return Measurement(
        candidate=candidate,
        outcome="ok",
        coverage=None if share is None else a_coverage(share, "measured"),
        accuracy=Accuracy(status="passed", detail="the outputs match the CPU's", rows=4, error=0.001),
        rounds=[Round(typical_ms=one, p95_ms=one * 1.1, **figures) for one in latencies],
        curve=[] if hot is None else _curve(ms, hot),
    )


def untimed(variant, delegate, **options):
    """As on a software GPU or an emulator: it ran and its outputs passed."""
    return timed(variant, delegate, 1.0, **options).model_copy(update={"rounds": []})


def failed(variant, delegate, outcome, detail="the driver gave up", **options):
    accuracy = Accuracy(status="failed", detail=detail, rows=4, error=0.9) if outcome == "inaccurate" else None
    candidate = a_candidate(variant, delegate, **options)
    return Measurement(candidate=candidate, outcome=outcome, detail=detail, accuracy=accuracy)


def a_result(target, check, device, measurements):
    hashes = {name: one.artifact.sha256 for name, one in check.variants.items() if one.artifact.sha256}
    return TargetResult(
        target=target,
        status="measured",
        source_sha256=check.source.source_sha256,
        artifacts=hashes,
        device=device,
        measurements=measurements,
    )


def a_skipped_result(target, check, reason="no phone is attached."):
    return TargetResult(
        target=target, status="skipped", reason=reason, source_sha256=check.source.source_sha256, artifacts={}
    )


def a_selection(check=None, results=(), *, platforms=("android", "ios"), baseline=None, **policy):
    settings = PolicySettings(**policy)
    return select(check or a_check(), list(results), settings, list(platforms), DelegateSettings(), baseline)


def a_manifest(check=None, results=(), **arguments):
    """The manifest of `a_selection` with the same arguments."""
    check = check or a_check()
    selection, source = a_selection(check, results, **arguments), check.source
    names = sorted({step.artifact for plan in selection.plans.values() for step in all_steps_of(plan)})
    return Manifest(
        schema_version=1,
        litepick_version="0",
        policy=selection.policy,
        model=Model.model_validate(source.model_dump() | source.main_entry_point.model_dump()),
        artifacts={name: _shipped(check.variants[name]) for name in names},
        platforms=selection.plans,
        targets={one.target: TargetNote(status=one.status, reason=one.reason, device=one.device) for one in results},
    )


def _shipped(variant):
    return ShippedArtifact(**variant.artifact.model_dump(), path=variant.path, accuracy=variant.accuracy)


def _curve(cold, hot):
    ramp = [min(max((seconds - 60) / 120, 0), 1) for seconds in range(0, 300, 15)]
    return [
        CurvePoint(seconds=15 * at, latency_ms=cold + (hot - cold) * heat, temperature_c=30 + 10 * heat)
        for at, heat in enumerate(ramp)
    ]
