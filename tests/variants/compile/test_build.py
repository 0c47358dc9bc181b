"""What is compiled, what the compiler's report becomes, and how a cure is found. Doubles stand in for the tools."""

from dataclasses import replace
from pathlib import Path

import pytest

from litepick.check.index import index_of
from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.core.errors import ModelError
from litepick.core.files import sha256
from litepick.core.worker import Worker, WorkerFailed
from litepick.measure.candidates import list_candidates
from litepick.records.chips import QUALCOMM
from litepick.records.source import HalfPrecision
from litepick.tflite.reader import read_graph
from litepick.variants.compile import build
from litepick.variants.compile.compiler import cause_in
from litepick.variants.compile.coverage import compiled_coverage
from litepick.variants.compile.toolchains import Toolchain
from tests.support.compiling import check_of, compile_for
from tests.support.graphs import SIGNATURE, Net, build_model
from tests.support.results import a_phone, an_accuracy

CURES = ({"fold": False}, {"fold": False, "hmx": False})
LOG = """INFO: [compiler_plugin.cc:948] Applying plugin with SDK version: v2.50.40.260831140417
ERROR: [qnn_manager.cc:480]\x20
QNN op validation failed: 'ElementWiseUnary_1' (type=ElementWiseUnary, operation=Sin)
ERROR: [qnn_compiler_plugin.cc:538]\x20
LiteRT Op #2 'Sin' (code=66) is not supported in Qualcomm Compiler.
ERROR: [qnn_compiler_plugin.cc:538]\x20
LiteRT Op #3 'Custom' (code=32) is not supported in Qualcomm Compiler.
"""


class Tools:
    """`answers` has the simulator's verdict on each attempt in turn."""

    def __init__(self, monkeypatch):
        self.toolchain = Toolchain(QUALCOMM, "QAIRT", "", [], {}, CURES, has_simulator=True)
        self.answers, self.output, self.refused = [], "scores", ()
        monkeypatch.setattr(build, "toolchain_for", lambda soc, _: replace(self.toolchain, target=soc))
        monkeypatch.setattr(build, "run_compiler", self.compile)
        monkeypatch.setattr(Worker, "call", self.simulate)

    def compile(self, toolchain, model, subgraph, options, output):
        if toolchain.target in self.refused:
            raise ModelError("Unexpected SoC model.")
        net = Net()
        net.output(self.output, net.op("DISPATCH_OP", [net.input("x", [1, 4])], [1, 3]))
        output.write_bytes(build_model([net], {"stamp": f"{toolchain.target} {options}".encode()}))
        return LOG

    def simulate(self, *_):
        answer = self.answers.pop(0)
        if isinstance(answer, Exception):
            raise answer
        return an_accuracy(answer)


@pytest.fixture
def tools(monkeypatch):
    return Tools(monkeypatch)


def test_coverage_has_each_refused_node_with_its_layer_and_reason():
    def graph(*ops):
        net = Net()
        value = net.input("x", [1, 4])
        for op, name in ops:
            value = net.op(op, [value], name=name)
        return read_graph(net.output("y", value).build())

    plain = graph(("SIN", "wave"), ("RELU", "relu"), ("SIN", "wave"), ("Mine", "head/mine"), ("TANH", "out"))
    compiled = graph(("DISPATCH_OP", "relu"), ("SIN", "wave"), ("Mine", "head/mine"), ("DISPATCH_OP", "out"))
    coverage = compiled_coverage(plain, compiled, SIGNATURE, LOG, "QAIRT 2.50.40")
    assert (coverage.delegated, coverage.total, coverage.partitions, coverage.evidence) == (3, 5, 2, "proxy")
    assert [(left.node, left.layer, left.reason) for left in coverage.left_on_cpu] == [
        (2, "wave/2", "this chip's ElementWiseUnary does not take it, with inputs of float32"),
        (3, "head/mine", "the compiler cannot translate it"),
    ]


def test_a_failure_is_blamed_on_its_first_real_error():
    ending = "ERROR: [a.cc:1] ERROR: [b.cc:2]\nERROR: [c.cc:3] Unexpected SoC model: SM8250\nERROR: [d.cc:4] Later\n"
    assert cause_in(LOG + ending) == "Unexpected SoC model: SM8250"
    assert cause_in(LOG) is None


@pytest.mark.parametrize(
    ("answers", "status", "options"),
    [
        (["passed"], "passed", {}),
        (["failed", "passed"], "passed", CURES[0]),
        (["failed", "not_checked", "passed"], "passed", CURES[1]),
        (["failed", "failed", "not_checked"], "failed", {}),
        ([WorkerFailed("crashed", "the process died")], "not_checked", {}),
    ],
)
def test_the_file_that_is_kept_is_the_one_that_was_judged(source, tools, answers, status, options):
    tools.answers = list(answers)
    check = compile_for(source, "SM8650")
    variant = check.variants["fp32_SM8650"]
    artifact = variant.artifact
    assert not tools.answers
    assert (variant.accuracy.status, artifact.compiler_options, artifact.compiler) == (status, options, "QAIRT 2.50.40")
    assert bytes(read_graph(Path(variant.path)).metadata["stamp"]).decode() == f"SM8650 {options}"
    assert sha256(Path(variant.path)) == artifact.sha256
    assert bool(artifact.notes) == bool(options)
    assert bool(check.warnings) == (status != "passed")


def test_a_maker_with_no_simulator_is_not_checked(source, tools):
    tools.toolchain = replace(tools.toolchain, has_simulator=False)
    check = compile_for(source, "MT6991")
    assert check.variants["fp32_MT6991"].accuracy.status == "not_checked"
    assert "untried" in check.warnings[0]


def test_a_refusal_costs_one_chip_and_a_phone_is_given_only_its_own_file(source, tools):
    tools.answers, tools.refused = ["passed", "passed", "failed", "failed", "failed"], ["SM8250"]
    check = compile_for(source, "SM8250", "SM8650", "SM8750", "SM8850")
    assert check.variants["fp32_SM8250"].artifact.status == "failed"
    index = index_of(check, source, AccuracySettings())
    for soc, own in {"SM8650": {("fp32_SM8650", "npu")}, "SM8850": set(), "SM8250": set(), None: set()}.items():
        candidates = list_candidates(index, a_phone(soc, delegates=["npu", "cpu"]), DelegateSettings())
        assert {(one.variant, one.delegate) for one in candidates} == {("fp32", "cpu"), *own}


def test_a_file_with_other_outputs_is_refused(source, tools):
    tools.output = "renamed"
    assert "changed the inputs or outputs" in compile_for(source, "SM8650").variants["fp32_SM8650"].artifact.reason


def test_only_suitable_variants_that_passed_are_compiled(source, tools):
    check = check_of(source)
    plain = check.variants["fp32"]
    unsafe = HalfPrecision(safe=False, detail="it reaches 1e6")

    def variant(name, fields=None, **artifact):
        changed = plain.artifact.model_copy(update={"name": name, "half_precision": unsafe, **artifact})
        return name, plain.model_copy(update={"artifact": changed, **(fields or {})})

    variants = [
        variant("wrong", {"accuracy": an_accuracy("failed")}),
        variant("twin", {"same_as": "fp32"}),
        variant("fp32"),
        variant("dynamic", precision="dynamic"),
        variant("mixed", precision="int8", float_layers=["head"]),
        variant("int16", precision="int16"),
    ]
    tools.answers = ["passed"]
    found = compile_for(source, "SM8650", check=check.model_copy(update={"variants": dict(variants)})).variants
    statuses = {one.artifact.parent: one.artifact.status for one in found.values() if one.artifact.soc}
    assert statuses == {"fp32": "skipped", "dynamic": "skipped", "mixed": "skipped", "int16": "built"}
    assert "it reaches 1e6" in found["fp32_SM8650"].artifact.reason
