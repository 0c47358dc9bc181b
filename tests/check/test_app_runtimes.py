"""A platform gets no file, and no step, that its app's runtime cannot run."""

import json

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as fb

from litepick.check.app_runtimes import runtime_findings
from litepick.config.runtime import RuntimeSettings
from litepick.config.runtime_names import is_at_least
from litepick.config.variant import VariantSettings
from litepick.records.check import CheckedVariant
from litepick.records.manifest import all_steps_of
from litepick.records.prepared import PreparedSource
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.versions import runtime_needed
from litepick.variants.quantize import build
from litepick.variants.rewrite.command import rewrite_file
from tests.support.graphs import SIGNATURE
from tests.support.nets import Layers
from tests.support.networks import skipping_strides
from tests.support.projects import REPOSITORY
from tests.support.results import a_check, a_selection, a_variant
from tests.support.sources import source_folder
from tests.support.variants import InProcessWorker, Variant

BOTH = {"xnnpack", "cpu"}
UNTESTED = "TANH int16 to int16 (int16 zero point)"


def weights(net, shape, dtype, scales):
    """`scales` is `one`, `channel` or `block`. Nothing runs these, so their values do not matter."""
    quantization = {"one": (0.1, 0), "channel": ([0.1] * shape[0], 0), "block": None}[scales]
    stored = net.tensor(shape, dtype, quantization, data=bytes(int(np.prod(shape))))
    if scales == "block":
        blocks = fb.BlockwiseQuantizationT(scales=net.constant(np.ones([shape[0], 2], "float16")).index, blockSize=32)
        net.tensors[stored.index][0].quantization = fb.QuantizationParametersT(detailsType=2, details=blocks)
    return stored


def dense(dtype, scales, data="float32", units=8, asymmetric=True, rows=(1,), **options):
    """Like the other nets here it states version 1, as litert-quantizer leaves it."""
    net = Layers()
    x = net.input("x", [*rows, 64], data, None if data == "float32" else (0.1, 0))
    inputs = [x, weights(net, [units, 64], dtype, scales), None]
    options |= {"asymmetric_quantize_inputs": asymmetric, "keep_num_dims": len(rows) > 1}
    return net.output("y", net.op("FULLY_CONNECTED", inputs, [*rows, units], **options))


def table(dtype, scales, width=64):
    net = Layers()
    inputs = [net.input("x", [3], "int32"), weights(net, [10, width], dtype, scales)]
    return net.output("y", net.op("EMBEDDING_LOOKUP", inputs, [3, width], "float32"))


def with_scalar(op, rank, value=0.5, dtype="float32"):
    net = Layers()
    return net.output("y", net.binary(op, net.input("x", [2] * rank, dtype), net.constant(value, dtype)))


def one_op(op, dtype, rank=2, zero_point=0):
    net = Layers()
    x = net.input("x", [2] * rank, dtype, None if dtype == "float32" else (0.1, zero_point))
    return net.output("y", net.op(op, [x]))


def product(batch):
    net = Layers()
    return net.output("y", net.matmul(net.input("x", [*batch, 4, 16]), net.weights([16, 8], "int8")))


def sparse_half_weights(bias):
    net = Layers()
    kernel = net.op("DEQUANTIZE", [net.op("DENSIFY", [net.constant(np.ones([8, 16]), "float16")])], dtype="float32")
    sparsity = fb.SparsityParametersT([0, 1], None, [fb.DimensionMetadataT(denseSize=size) for size in (8, 16)])
    net.tensors[0][0].sparsity = sparsity
    inputs = [net.input("x", [1, 16]), kernel, net.weights([8], bias)]
    return net.output("y", net.op("FULLY_CONNECTED", inputs, [1, 8]))


def checked(model, artifact=None, **runtime):
    variant, check = a_variant("fp32", artifact=artifact), a_check()
    found = runtime_findings(
        variant.artifact, read_graph(model), check.source.main_entry_point, RuntimeSettings(**runtime)
    )
    return CheckedVariant.model_validate({**dict(variant), **found})


def lost_paths(variant, platform):
    return BOTH if platform in variant.unfit_for else set(variant.faulty_on.get(platform, {}))


@pytest.mark.parametrize(
    ("net", "on_ios", "on_android", "oldest"),
    [
        (dense("int8", "one"), set(), set(), "1.14.0"),
        (dense("int8", "channel"), set(), set(), "2.17.0"),
        (dense("int8", "channel", asymmetric=False), {"cpu"}, {"cpu"}, "2.17.0"),
        (dense("int8", "one", units=1), BOTH, set(), "1.14.0"),
        (dense("int4", "channel"), set(), set(), "2.11.0"),
        (dense("int4", "one"), BOTH, set(), "2.11.0"),
        (dense("int4", "block"), BOTH, {"xnnpack"}, "2.19.0"),
        (dense("int4", "block", units=3), BOTH, BOTH, "2.19.0"),
        (dense("int4", "one", "int8"), set(), set(), "2.11.0"),
        (dense("int4", "channel", "int8"), BOTH, set(), "2.19.0"),
        (dense("int4", "channel", "int16"), BOTH, set(), "2.19.0"),
        (dense("int2", "channel"), BOTH, BOTH, "2.23.0"),
        (table("int8", "one"), set(), set(), "1.13.0"),
        (table("int8", "channel"), BOTH, set(), "2.19.0"),
        (table("int4", "channel"), BOTH, set(), "2.19.0"),
        (table("int4", "block"), BOTH, set(), "2.19.0"),
        (dense("int4", "block", fused_activation_function="RELU"), BOTH, BOTH, "2.19.0"),
        (dense("int4", "one", "int8", units=1), BOTH, {"xnnpack"}, "2.11.0"),
        (dense("int8", "channel", "int16"), set(), set(), "2.3.0"),
        (dense("int8", "channel", "int16", rows=(2, 3)), BOTH, set(), "2.19.0"),
        (product([1, 3]), set(), set(), "2.3.0"),
        (product([2, 3]), {"cpu"}, {"cpu"}, "2.3.0"),
        (sparse_half_weights("float16"), set(), set(), "2.2.0"),
        (sparse_half_weights("float32"), BOTH, {"xnnpack"}, "2.2.0"),
        (one_op("aeq.hadamard_rotation", "float32"), BOTH, set(), "2.19.0"),
        (one_op("L2_NORMALIZATION", "float32", rank=5), BOTH, BOTH, "2.23.0"),
        # Only the table of forms knows about these.
        (one_op("GELU", "int8"), set(), set(), "2.9.0"),
        (one_op("GELU", "int16"), BOTH, set(), "2.19.0"),
        (one_op("TANH", "int16", zero_point=5), BOTH, BOTH, "2.3.0"),
        (with_scalar("GREATER", 4), set(), set(), "1.14.0"),
        (with_scalar("GREATER", 5), BOTH, BOTH, "2.23.0"),
        (with_scalar("POW", 5), BOTH, BOTH, "2.23.0"),
        (with_scalar("POW", 5, 2.0), set(), set(), "1.10.0"),
        (with_scalar("MAXIMUM", 6), {"cpu"}, {"cpu"}, "2.3.0"),
        # XNNPACK leaves integers to the built-in kernel, so it cannot help here.
        (with_scalar("MAXIMUM", 6, 1, "int32"), BOTH, BOTH, "2.3.0"),
    ],
)
def test_the_default_runtimes_lose_the_paths_that_fail_on_them(net, on_ios, on_android, oldest):
    variant = checked(net.build())
    assert (lost_paths(variant, "ios"), lost_paths(variant, "android")) == (on_ios, on_android)
    assert runtime_needed(read_graph(net.build()).subgraph().nodes) == oldest
    assert not lost_paths(checked(net.build(), android="LiteRT 2.3"), "android") & {"xnnpack"}


def test_a_stride_that_skips_the_end_of_its_input_loses_xnnpack_until_it_is_rewritten(tmp_path):
    source = skipping_strides().write(tmp_path / "source.tflite")
    before = checked(source.read_bytes())
    assert (lost_paths(before, "ios"), lost_paths(before, "android")) == (BOTH, {"xnnpack"})
    rewrite_file(source, rewritten := tmp_path / "rewritten.tflite", [], None)
    after = checked(rewritten.read_bytes())
    assert not after.unfit_for and not after.faulty_on


def test_no_release_gets_an_int4_table_whose_rows_split_a_byte():
    variant = checked(table("int4", "channel", width=33).build(), android="LiteRT 2.3")
    assert set(variant.unfit_for) == {"android", "ios"}


def test_an_untested_form_is_refused_with_its_name_and_the_ways_out():
    model = one_op("TANH", "int16", zero_point=5).build()
    reason = checked(model).unfit_for["ios"]
    assert reason.startswith("runtime.ios is TensorFlowLiteSwift 2.17, which litepick has not shown to be right for")
    assert repr(UNTESTED) in reason and "in float" in reason and "runtime.tested_forms" in reason
    accepted = checked(model, tested_forms=[UNTESTED])
    assert not accepted.unfit_for and not accepted.faulty_on


def test_a_user_cannot_vouch_for_a_form_that_was_found_wrong_on_that_release():
    model, form = one_op("GELU", "int16").build(), "GELU int16 to int16"
    reason = checked(model, tested_forms=[form]).unfit_for["ios"]
    assert "failed litepick's tests" in reason and "LiteRT 1.4" in reason and "tested_forms" not in reason
    assert "ios" in checked(model, ios="TensorFlowLite 2.18").unfit_for
    assert "ios" not in checked(model, ios="TensorFlowLite 2.18", tested_forms=[form]).unfit_for


@pytest.mark.parametrize(("release", "lost"), [("LiteRT 2.2", BOTH), ("LiteRT 2.3", {"cpu"}), ("LiteRT 2.5", {"cpu"})])
def test_on_our_own_release_an_untested_form_keeps_the_path_that_the_gate_judges(release, lost):
    assert lost_paths(checked(one_op("TANH", "int16", zero_point=5).build(), android=release), "android") == lost


@pytest.mark.parametrize("precision", ["dynamic", "int16"])
def test_built_in_variants_leave_a_faulty_matrix_product_in_float(tmp_path, monkeypatch, precision):
    monkeypatch.setattr(build, "Worker", InProcessWorker)
    net = Layers()
    net.output("y", net.linear(net.matmul(net.input("x", [2, 3, 4, 32]), net.kernel([32, 32], 32)), 32))
    made = Variant(source_folder(tmp_path / "source", net.build()), precision=precision)
    (product_node,), (dense_node,) = made.nodes("BATCH_MATMUL"), made.nodes("FULLY_CONNECTED")
    assert (product_node.input(1).dtype, dense_node.input(1).dtype) == ("float32", "int8")
    variant = checked(made.path.read_bytes())
    assert not variant.unfit_for and not variant.faulty_on


def test_releases_of_the_two_libraries_are_compared():
    assert is_at_least("LiteRT 1.4", "LiteRT 1.4") and not is_at_least("LiteRT 1.3", "LiteRT 1.4")
    assert is_at_least("TensorFlowLite 2.20", "LiteRT 1.4") and not is_at_least("TensorFlowLite 2.19", "LiteRT 1.4")
    assert is_at_least("LiteRT 1.0", "TensorFlowLite 2.17") and not is_at_least("LiteRT 1.0", "TensorFlowLite 2.18")


def test_blockwise_weights_reach_only_the_steps_that_can_run_them():
    selection = a_selection(a_check(checked(dense("int4", "block").build())), name="priority")
    assert [step.delegate for step in all_steps_of(selection.plans["android"])] == ["cpu"]
    (problem,) = selection.problems
    assert "No .tflite is left for ios" in problem and "blockwise dense weights" in problem


def test_a_fault_of_the_plain_kernel_costs_only_the_last_step():
    selection = a_selection(a_check(checked(dense("int8", "channel", asymmetric=False).build())), name="priority")
    assert [step.delegate for step in selection.plans["android"].chain] == ["nnapi", "gpu", "xnnpack"]


@pytest.mark.parametrize(("name", "on_android"), [("blockwise", {"xnnpack"}), ("int4_dense", set())])
def test_int4_recipes_are_kept_from_ios(tmp_path, monkeypatch, name, on_android):
    monkeypatch.setattr(build, "Worker", InProcessWorker)
    recipe = REPOSITORY / "conf/variant/recipes/int4_dense.json"
    if name == "blockwise":
        config = {
            "weight_tensor_config": {"num_bits": 4, "granularity": "BLOCKWISE_32"},
            "compute_precision": "INTEGER",
        }
        rule = {"regex": ".*", "operation": "*", "algorithm_key": "min_max_uniform_quantize", "op_config": config}
        (recipe := tmp_path / "recipe.json").write_text(json.dumps([rule]))
    net = Layers()
    source = source_folder(tmp_path / "source", net.output("y", net.linear(net.input("x", [1, 64]), 8)).build())
    made = Variant(source, recipe=recipe)
    variant = checked(made.path.read_bytes())
    assert (lost_paths(variant, "ios"), lost_paths(variant, "android")) == (BOTH, on_android)
    assert made.artifact.min_runtime == "2.19.0"


def test_flex_ops_get_no_plan_on_litert_2():
    net = Layers()
    model, flex = net.output("y", net.op("FlexErf", [net.input("x", [1, 4])])).build(), {"flex_ops": ["FlexErf"]}
    assert not a_selection(a_check(checked(model, flex))).problems
    selection = a_selection(a_check(checked(model, flex, android="LiteRT 2.3")))
    assert list(selection.plans) == ["ios"]
    assert "LiteRT 2.3 cannot load the Flex library" in selection.problems[0]


def test_an_output_that_litert_2_cannot_read_gets_no_accelerator():
    outputs = [spec.model_copy(update={"dtype": "int16"}) for spec in a_check().source.main_entry_point.outputs]
    check = a_check(a_variant("fp32", artifact={"outputs": outputs}))
    plan = a_selection(check.model_copy(update={"app_runtimes": {"android": "LiteRT 2.3"}}), name="priority").plans
    assert {step.delegate for step in all_steps_of(plan["android"])} == BOTH


@pytest.mark.parametrize("settings", [{"dense_scales": "per_channel"}, {"dense_bits": 4}])
def test_dynamic_files_keep_every_path(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(build, "Worker", InProcessWorker)
    net = Layers()
    net.output("y", net.linear(net.linear(net.linear(net.input("x", [1, 32]), 64), 1025), 1))
    made = Variant(source_folder(tmp_path / "source", net.build()), precision="dynamic", **settings)
    variant = checked(made.path.read_bytes())
    assert made.artifact.precision == "dynamic" and not variant.unfit_for and not variant.faulty_on


def test_a_source_with_int8_ends_gets_an_exact_twin_for_ios_alone(tmp_path):
    net = Layers()
    net.output("y", net.dense(net.input("x", [1, 4], "int8", (0.02, -3)), 6, version=4, quantization=(0.05, 7)))
    rows = [{"x": row} for row in np.random.default_rng(0).integers(-128, 128, (16, 1, 4), "int8")]
    prepared_source = PreparedSource.read(source_folder(tmp_path / "source", net.build(), rows, quantized=True))
    own, twin = build.Quantize("fp32", VariantSettings(), RuntimeSettings()).apply_to_graphs(
        prepared_source, tmp_path / "fp32"
    )
    paths = {one.name: next(tmp_path.rglob(one.file)) for one in (own, twin)}
    assert [spec.dtype for spec in (*twin.inputs, *twin.outputs)] == ["uint8", "uint8"]
    first, second = ([Session(path, SIGNATURE).run(row)["y"] for row in rows] for path in paths.values())
    assert np.array_equal(first, second) and np.std(first) > 0
    unfit = [
        set(
            runtime_findings(
                one, read_graph(paths[one.name]), prepared_source.source.main_entry_point, RuntimeSettings()
            )["unfit_for"]
        )
        for one in (own, twin)
    ]
    assert unfit == [{"ios"}, {"android", "linux", "macos"}]
