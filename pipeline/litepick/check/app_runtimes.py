"""Finds what the apps' own runtimes cannot do with a file.

This machine's runtime is newer, so running the file here does not show it.
"""

from typing import get_args

from litepick.backends import CPU_PATHS, DEFAULT_CPU, PLAIN_CPU, all_backends, backend_for
from litepick.backends.predict import Prediction, predict, rules_for
from litepick.config.runtime import RuntimeSettings
from litepick.config.runtime_names import is_at_least, tflite_version, uses_compiled_model
from litepick.records.artifact import Artifact
from litepick.records.names import Delegate, Platform
from litepick.records.source import EntryPoint
from litepick.tflite.forms import form_of
from litepick.tflite.graph import Graph, Node
from litepick.tflite.kernel_faults import faults_in
from litepick.tflite.releases import first_release
from litepick.tflite.tested_forms import TESTED_RELEASES, right_paths, tested_forms, was_tested
from litepick.tflite.versions import true_version


def runtime_findings(
    artifact: Artifact, graph: Graph, entry_point: EntryPoint, runtime: RuntimeSettings
) -> dict[str, object]:
    """Returns the fields `unfit_for` and `faulty_on` of a `CheckedVariant`."""
    unfit: dict[Platform, str] = {}
    faulty: dict[Platform, dict[Delegate, str]] = {}
    for platform, release in runtime.by_platform.items():
        reasons = _paths_with_unproven_forms(graph, release, runtime.tested_forms)
        reasons |= paths_with_known_faults(graph, release)  # a known fault is the more exact reason
        paths = {path: f"runtime.{platform} is {release}, {reason}" for path, reason in reasons.items()}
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


def paths_with_known_faults(graph: Graph, release: str) -> dict[Delegate, str]:
    """Returns the CPU paths that a known fault of this release affects, each with the first reason.

    A reason completes the sentence "runtime.ios is RELEASE, ...".
    """
    faults = [
        (node, fault)
        for subgraph in graph.subgraphs
        for node, fault in faults_in(subgraph)
        if not (fault.fixed_in and is_at_least(release, fault.fixed_in))
    ]
    on_xnnpack = _nodes_on_xnnpack(graph, release) if faults else set()
    reasons: dict[Delegate, str] = {}
    for node, fault in faults:
        # A node that XNNPACK does not take runs on the built-in kernel.
        affected = {PLAIN_CPU: fault.builtin, DEFAULT_CPU: fault.xnnpack or node not in on_xnnpack}
        paths = [path for path in CPU_PATHS if affected[path]]
        remedy = f". That takes {fault.fixed_in} or later" if fault.fixed_in else ""
        reason = f"which cannot run {_describe(node)}{_on_which(paths)}: {fault.what}{remedy}"
        reasons = dict.fromkeys(paths, reason) | reasons
    return reasons


def _paths_with_unproven_forms(graph: Graph, release: str, tested_by_user: list[str]) -> dict[Delegate, str]:
    """Works as `paths_with_known_faults` does, for the quantized nodes that were not shown to be right."""
    unproven = [
        (node, form, right)
        for node in graph.all_nodes()
        if (form := form_of(node))
        and not (right := right_paths(form, release)).issuperset(CPU_PATHS)
        and (was_tested(form, release) or form not in tested_by_user)
    ]
    on_xnnpack = _nodes_on_xnnpack(graph, release) if unproven else set()
    reasons: dict[Delegate, str] = {}
    for node, form, right in unproven:
        if form not in tested_forms() and is_at_least(release, TESTED_RELEASES[-1]):
            right = frozenset({DEFAULT_CPU})  # the gate judges the whole file on that release, with XNNPACK
        elif PLAIN_CPU not in right and node not in on_xnnpack:
            right = frozenset()  # a node that XNNPACK does not take runs on the built-in kernel
        paths = [path for path in CPU_PATHS if path not in right]
        reasons = dict.fromkeys(paths, _why_unproven(node, form, release, paths)) | reasons
    return reasons


def _why_unproven(node: Node, form: str, release: str, paths: list[Delegate]) -> str:
    remedies = ["Leave that layer in float, which for a quantized source means starting from its float model"]
    newer = (name for name in TESTED_RELEASES if not is_at_least(release, name))
    if mended := next((name for name in newer if right_paths(form, name).issuperset(paths)), None):
        remedies.append(f"or move the app to {mended}")
    subject = f"{_describe(node)}{_on_which(paths)}"
    advice = f"its form is {form!r}. {', '.join(remedies)}"
    if was_tested(form, release):
        return f"which failed litepick's tests for {subject}: {advice}"
    return (
        f"which litepick has not shown to be right for {subject}: {advice}. "
        "If your apps have run that form and answered rightly, add it to runtime.tested_forms"
    )


def _nodes_on_xnnpack(graph: Graph, release: str) -> set[Node]:
    selected = Prediction(graph, rules_for(DEFAULT_CPU, compiled_model=uses_compiled_model(release)), None).selected
    return {subgraph.nodes[index] for subgraph in graph.subgraphs for index in selected[subgraph.index]}


def _on_which(paths: list[Delegate]) -> str:
    return f" on {backend_for(paths[0]).title}" if len(paths) == 1 else ""


def _describe(node: Node) -> str:
    return f"the {node.op} of {node.layer!r}"


def _has_int8_interface(model: Artifact | EntryPoint) -> bool:
    return any(tensor.dtype == "int8" for tensor in (*model.inputs, *model.outputs))
