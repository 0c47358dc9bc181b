"""Finds what the apps' own runtimes cannot do with a file.

This machine's runtime is newer, so running the file here does not show it.
"""

from typing import get_args

from litepick.backends import DEFAULT_CPU, PLAIN_CPU, all_backends, backend_for
from litepick.backends.predict import Prediction, predict, rules_for
from litepick.config.runtime import RuntimeSettings
from litepick.config.runtime_names import is_at_least, tflite_version, uses_compiled_model
from litepick.records.artifact import Artifact
from litepick.records.names import Delegate, Platform
from litepick.records.source import EntryPoint
from litepick.tflite.graph import Graph, Node
from litepick.tflite.kernel_faults import faults_of
from litepick.tflite.releases import first_release
from litepick.tflite.versions import true_version


def runtime_findings(
    artifact: Artifact, graph: Graph, entry_point: EntryPoint, runtime: RuntimeSettings
) -> dict[str, object]:
    """Returns the fields `unfit_for` and `faulty_on` of a `CheckedVariant`."""
    unfit: dict[Platform, str] = {}
    faulty: dict[Platform, dict[Delegate, str]] = {}
    for platform, release in runtime.by_platform.items():
        paths = _faulty_paths(graph, platform, release)
        if reason := _cannot_load(artifact, graph, platform, release):
            unfit[platform] = reason
        # The Swift API cannot switch XNNPACK off, so on iOS a fault in XNNPACK affects every step.
        elif DEFAULT_CPU in paths and (PLAIN_CPU in paths or platform == "ios"):
            unfit[platform] = paths.get(PLAIN_CPU) or paths[DEFAULT_CPU]
        elif paths:
            faulty[platform] = paths
    # The Python loader always has LiteRT 2's accelerator, whichever runtime the phones have.
    (gpu,) = (backend for backend in all_backends().values() if backend.on_gpu and backend.compiled_model_kernels)
    if (on_gpu := predict(graph, gpu.name, signature=entry_point.signature, compiled_model=True)).expected_to_fail:
        computers = (platform for platform in gpu.platforms if platform not in runtime.by_platform)
        faulty |= {platform: {gpu.name: on_gpu.warnings[0]} for platform in computers}
    if _has_int8_interface(entry_point) and not _has_int8_interface(artifact):
        others = (platform for platform in get_args(Platform) if platform != "ios")
        unfit |= dict.fromkeys(others, "only iOS needs uint8 in place of the source's int8 inputs and outputs")
    return {"unfit_for": unfit, "faulty_on": faulty}


def _cannot_load(artifact: Artifact, graph: Graph, platform: Platform, release: str) -> str | None:
    """Returns the reason why the platform's runtime cannot use the file at all, or None if it can."""
    for node in graph.all_nodes():
        needed = first_release(node.op, true_version(node))[:2]
        if needed > tflite_version(release):
            return (
                f"{_describe(node)} needs TensorFlow Lite {needed[0]}.{needed[1]}, and runtime.{platform} is {release}"
            )
    if artifact.flex_ops and platform == "android" and uses_compiled_model(release):
        return (
            f"it has Flex ops ({', '.join(artifact.flex_ops)}), and {release} cannot load the Flex library. "
            "Replace those ops, or set runtime.android to LiteRT 1.4"
        )
    if platform == "ios" and _has_int8_interface(artifact):
        return "it has int8 inputs or outputs, which TensorFlowLiteSwift cannot pass"
    return None


def _faulty_paths(graph: Graph, platform: Platform, release: str) -> dict[Delegate, str]:
    """Returns the CPU paths on which this release fails or answers wrongly, each with the first reason."""
    faults = [
        (subgraph.index, node, fault)
        for subgraph in graph.subgraphs
        for node in subgraph.nodes
        for fault in faults_of(node)
        if not (fault.fixed_in and is_at_least(release, fault.fixed_in))
    ]
    if not faults:
        return {}
    on_xnnpack = Prediction(graph, rules_for(DEFAULT_CPU, compiled_model=uses_compiled_model(release)), None).selected
    paths: dict[Delegate, str] = {}
    for index, node, fault in faults:
        # A node that XNNPACK does not take runs on the built-in kernel.
        affected = {PLAIN_CPU: fault.builtin, DEFAULT_CPU: fault.xnnpack or node.index not in on_xnnpack[index]}
        for path in filter(affected.get, affected):
            where = "" if all(affected.values()) else f" on {backend_for(path).title}"
            remedy = f" That takes {fault.fixed_in} or later" if fault.fixed_in else ""
            reason = (
                f"runtime.{platform} is {release}, which cannot run {_describe(node)}{where}: {fault.what}.{remedy}"
            )
            paths.setdefault(path, reason.rstrip("."))
    return paths


def _describe(node: Node) -> str:
    return f"the {node.op} of {node.layer!r}"


def _has_int8_interface(model: Artifact | EntryPoint) -> bool:
    return any(tensor.dtype == "int8" for tensor in (*model.inputs, *model.outputs))
