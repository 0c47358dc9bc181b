"""Every file that `check` lets ship is right on each core and CPU path, and passes its self-check there."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from litepick.accuracy.delegate import judge_delegate
from litepick.accuracy.gate import Gate
from litepick.backends import CPU_PATHS, DEFAULT_CPU
from litepick.bundle.write import write_bundle
from litepick.core import layout
from litepick.records.check import Check
from litepick.records.selection import Selection
from litepick.stages import check, configure, convert, quantize
from litepick.tflite.session import Session
from tests.support import half_nets
from tests.support.arm import CPUS, ArmSession, python_on
from tests.support.bundles import edit_manifest, plan, step
from tests.support.entry_points import gate_of
from tests.support.projects import tiny_project
from tests.support.variants import InProcessWorker

pytestmark = pytest.mark.rig

EVERY_VARIANT = ["fp32", "fp16", "dynamic", "int8", "int8_mixed", "int16", "int4_dense"]


# Each of these functions gives a model, its samples, and the roles that are declared for its outputs.


def resnet_on_photos(test_data):
    photos = [Image.open(file).convert("RGB") for file in sorted((test_data / "models/photos").glob("*.jpg"))]
    crops = [
        photo.resize((32, 32), box=(margin * photo.width, 0, photo.width, (1 - margin) * photo.height))
        for margin in (0, 0.2, 0.4)
        for photo in photos
    ]
    return (test_data / "models/resnet8_cifar10_float.tflite").read_bytes(), np.stack(crops), {}


def published(name):
    return lambda test_data: ((test_data / f"models/{name}.tflite").read_bytes(), None, {})


def seeded(family, size):
    net, _ = family(size)
    samples = np.random.default_rng(0).normal(size=(48, *net.inputs["x"].shape[1:]))
    return lambda _: (net.build(), samples, {"y": "features"})


# Each model has its variants, and the precisions that must be among the files that pass.
MODELS = {
    "resnet8": (resnet_on_photos, ["fp32", "fp16", "dynamic", "int8"], {"fp32", "fp16", "dynamic", "int8"}),
    "quantized resnet8": (published("resnet8_cifar10_int8"), ["fp32"], {"int8"}),
    "keyword spotter": (published("kws_dscnn_hybrid"), ["fp32"], {"dynamic"}),
    "lstm with state": (published("mnist_lstm_stateful"), ["fp32", "fp16", "dynamic"], {"fp32", "fp16", "dynamic"}),
    "depthwise cnn": (seeded(half_nets.small_cnn, 2), EVERY_VARIANT, {"fp32", "int8", "int16"}),
    "transformer": (
        seeded(half_nets.transformer_block, 192),
        EVERY_VARIANT[:4],
        {"fp16", "dynamic", "int8"},
    ),
}


@dataclass
class Built:
    folder: Path
    check: Check
    gate: Gate

    @property
    def steps(self):
        """Each file that passed, with each CPU path that a chain may run it on."""
        return [
            (variant, path)
            for variant in self.check.variants.values()
            if variant.accuracy and variant.accuracy.status == "passed" and not variant.same_as
            for path in CPU_PATHS
            if path not in variant.cannot_run and "android" not in variant.unfit_for
        ]


@pytest.fixture(scope="module", params=MODELS)
def built(request, tmp_path_factory, test_data):
    source, variants, precisions = MODELS[request.param]
    project = tiny_project(tmp_path_factory.mktemp("project"), variants=f"[{', '.join(variants)}]")
    model, samples, roles = source(test_data)
    (project.folder / "models/tiny.tflite").write_bytes(model)
    if samples is None:
        project.edit("params.yaml", "models/tiny.npz", "null")
    else:
        np.savez(project.folder / "models/tiny.npz", x=np.float32(samples))
    project.edit("params.yaml", "  samples:", f"  outputs: {json.dumps(roles)}\n  samples:")
    project.edit("params.yaml", "coreml: [mlmodel]", "coreml: []")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        patch.setattr("litepick.variants.quantize.build.Worker", InProcessWorker)
        configure.run()
        convert.run()
        for name in variants:
            quantize.run(name)
        check.run()
        result = Built(project.folder, Check.read(layout.CHECK), gate_of(layout.SourceFolder()))
        assert precisions <= {variant.artifact.precision for variant, _ in result.steps}
        if request.param in ("resnet8", "transformer"):
            assert any(variant.artifact.fp16_arithmetic for variant, _ in result.steps)
        yield result


@pytest.mark.parametrize("cpu", CPUS)
def test_every_step_is_right(built, cpu):
    gate, problems = built.gate, []
    for variant, path in built.steps:
        artifact, xnnpack = variant.artifact, path == DEFAULT_CPU
        in_half = artifact.fp16_arithmetic and xnnpack and cpu != "a53"
        with ArmSession(variant.path, gate.entry_point.signature, cpu, xnnpack=xnnpack) as session:
            if artifact.precision in ("fp32", "fp16") and not in_half:
                problem = difference_from_the_host(session, Path(variant.path), gate)
            elif gate.source_is_quantized and not xnnpack:
                problem = broken_output(session, gate)
            else:
                verdict = gate.subset(range(len(gate.inputs))).judge_model(session, artifact.precision)
                problem = None if verdict.status == "passed" else verdict.detail
        if problem:
            problems.append(f"{artifact.name} on {path}: {problem}")
    assert problems == []


def difference_from_the_host(session, file, gate):
    """Emulated floats are slow, so a float file runs on two rows and must give the host's answers."""
    on_host = Session(file, gate.entry_point.signature)
    for row in gate.inputs.subset(range(2)):
        outputs = session.run(row)
        for name, expected in on_host.run(row).items():
            if not np.allclose(outputs[name], expected, rtol=0, atol=1e-4 * np.abs(expected).max()):
                return f"{name} differs from the host's"
    return None


def broken_output(session, gate):
    """The plain kernels' answers are a quantized source's own, so they are held only to a delegate's limits."""
    outputs = [session.run(row) for row in gate.inputs.subset(range(8))]
    verdict = judge_delegate(outputs, list(gate.reference), gate.entry_point.roles, gate.limits)
    return None if verdict.status == "passed" else verdict.detail


def failures_on(cpu, folder):
    return python_on(cpu).call("run_script", Path(__file__).with_name("start_each_step.py"), "failures", folder)


def test_the_loader_passes_every_self_check_on_every_core(built):
    chain = [step(path, variant.artifact.name, threads=1) for variant, path in built.steps]
    selection = Selection(policy="fastest", plans={"linux": plan(*chain)}, verdicts=[], warnings=[])
    manifest = write_bundle(selection, built.check, [], layout.SourceFolder(), built.folder / "bundle")
    assert all(artifact.self_check for artifact in manifest.artifacts.values())
    folder = built.folder / "bundle/linux"
    assert {cpu: failures_on(cpu, folder) for cpu in CPUS} == {cpu: [] for cpu in CPUS}

    with edit_manifest(folder) as content:
        content["platforms"]["linux"]["chain"][1:] = []
        for expected in content["artifacts"][chain[0].artifact]["self_check"][0]["outputs"].values():
            expected["values"] = [value + 2 * expected["tolerance"] for value in expected["values"]]
    (failure,) = failures_on("a76", folder)
    assert "the self-check missed" in failure
