import codecs
import json
from pathlib import Path

import litert_quantizer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from litepick.core.errors import ConfigError
from litepick.variants.quantize.recipe import read_recipe
from tests.support.graphs import Net
from tests.support.variants import Variant, conv_net

pytestmark = pytest.mark.usefixtures("in_process")
EXAMPLE = Path(__file__).parents[3] / "conf/variant/recipes/int4_dense.json"
STOCK = Path(litert_quantizer.__file__).parent / "recipes"


def rule(regex=".*", operation="*", weights=None, **config):
    weights = {"num_bits": 8, "granularity": "CHANNELWISE", **(weights or {})}
    config = {"weight_tensor_config": weights, "compute_precision": "INTEGER", **config}
    return {"regex": regex, "operation": operation, "algorithm_key": "min_max_uniform_quantize", "op_config": config}


@pytest.fixture
def build(source, tmp_path):
    def run(rules):
        path = tmp_path / "recipe.json"
        path.write_bytes(rules if isinstance(rules, bytes) else json.dumps(rules).encode())
        return Variant(source, recipe=path)

    return run


def test_the_example_gives_int4_dense_weights(source):
    variant = Variant(source, recipe=EXAMPLE)
    assert [(node.input(1).dtype, node.version) for node in variant.nodes("FULLY_CONNECTED")] == [("int4", 10)]
    assert [node.output.dtype for node in variant.nodes("SOFTMAX")] == ["float32"]
    assert (variant.artifact.min_runtime, variant.artifact.notes) == ("2.19.0", [])
    assert variant.accuracy().error < 0.9


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("default_a8w8", "int8"),
        ("default_a16w8", "int16"),
        ("default_af32w8float", "dynamic"),
        ("dynamic_wi8_afp32", "dynamic"),
    ],
)
def test_the_librarys_own_recipes_work(source, name, precision):
    variant = Variant(source, recipe=STOCK / f"{name}_recipe.json")
    assert variant.artifact.precision == precision
    assert [spec.dtype for spec in (*variant.artifact.inputs, *variant.artifact.outputs)] == ["float32"] * 2
    assert variant.accuracy().status == "passed"


@pytest.mark.parametrize(
    ("algorithm", "weights", "config", "dtype"),
    [
        ("min_max_uniform_quantize", {"num_bits": 4, "granularity": "BLOCKWISE_32"}, {}, "int4"),
        ("OCTAV", {"num_bits": 4}, {}, "int4"),
        ("DECOMPOSED_HADAMARD_ROTATION", {}, {}, "int8"),
        ("float_casting", {"num_bits": 16, "dtype": "FLOAT"}, {"compute_precision": "FLOAT"}, "float16"),
    ],
)
def test_other_algorithms(make_source, tmp_path, algorithm, weights, config, dtype):
    net = Net()
    source = make_source(net.output("y", net.dense(net.input("x", [1, 64]), 32, keep_num_dims=False)).build())
    path = tmp_path / "recipe.json"
    path.write_text(json.dumps([{**rule(weights=weights, **config), "algorithm_key": algorithm}]))
    variant = Variant(source, recipe=path)
    assert dtype in {tensor.dtype for tensor in variant.graph.subgraph().tensors}
    assert variant.artifact.precision == ("fp16" if dtype == "float16" else "dynamic")
    assert variant.accuracy().status == "passed"


def test_a_calibrated_recipe_is_skipped_without_real_samples(make_source):
    assert Variant(make_source(conv_net().build(), generated=True), recipe=EXAMPLE).artifact.status == "skipped"


def test_a_recipe_as_an_editor_saves_it_gives_the_same_file(build):
    clean = build([rule(operation="CONV_2D")]).artifact.sha256
    typed = json.dumps([rule(operation="conv_2d", weights={"granularity": "channelwise"})], indent=1)
    assert build(codecs.BOM_UTF8 + typed.replace("\n", "\r\n").encode()).artifact.sha256 == clean


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (b"[{,]", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        ({"regex": ".*"}, "list of rules"),
        ([rule(), rule(operation="CONV2D")], "rule 2: there is no operation 'CONV2D'. Did you mean 'conv_2d'?"),
        ([rule(weights={"granulariti": "TENSORWISE"})], "Did you mean 'granularity'?"),
        ([rule(weights={"granularity": "CHANELWISE"})], "Did you mean 'channelwise'?"),
        ([rule(weights={"num_bits": 7})], "does not support this op_config"),
        ([rule(regex="(")], "not a regular expression"),
        ([{**rule(), "algorithm_key": "gptq"}], "statistics that litepick does not collect"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_mistyped_recipe_fails_with_the_cause(build, rules, message):
    artifact = build(rules).artifact
    assert artifact.status == "failed"
    assert message in artifact.reason


@pytest.mark.parametrize(
    ("idle", "why"),
    [
        (rule(regex="no_such_layer"), "matches no node"),
        (rule(regex="net/add"), "no such form of ADD"),
        (rule(regex="head", min_weight_elements=10**6), "min_weight_elements"),
        (rule(regex="stem"), "later rules override it"),
    ],
)
def test_a_rule_with_no_effect_is_reported(build, capsys, idle, why):
    (note,) = build([idle, rule(operation="CONV_2D")]).artifact.notes
    assert note.startswith("Rule 1 ")
    assert why in note
    assert note in capsys.readouterr().err


def test_a_recipe_that_applies_nowhere_is_skipped(build):
    artifact = build([rule(regex="no_such_layer")]).artifact
    assert artifact.status == "skipped"
    assert "matches no node" in artifact.reason


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@given(st.data(), JSON)
def test_any_value_anywhere_is_read_or_refused(tmp_path_factory, data, value):
    entry = rule(weights={"symmetric": True, "block_size": 0, "algorithm_params": {}}, min_weight_elements=0)
    table = data.draw(st.sampled_from([entry, entry["op_config"], entry["op_config"]["weight_tensor_config"]]))
    table[data.draw(st.sampled_from(sorted(table)))] = value
    path = tmp_path_factory.getbasetemp() / "fuzzed_recipe.json"
    path.write_text(json.dumps([entry]))
    try:
        assert len(read_recipe(path)) == 1
    except ConfigError as error:
        assert "rule 1" in str(error)
