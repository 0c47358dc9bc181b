"""The search for the most accurate file within a size budget."""

import itertools
import zlib

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.config.runtime import RuntimeSettings
from litepick.config.size_budget import SizeBudget
from litepick.records.lengths import Length, Lengths
from litepick.records.rows import Rows
from litepick.records.source import Source
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import graph_bytes
from litepick.variants.lengths.running import find_mismatch
from litepick.variants.quantize.budget.allocation import Options, allocate
from litepick.variants.quantize.budget.codebook import code_table
from litepick.variants.quantize.gptq import Rounder
from tests.support import budget_nets, text_nets
from tests.support.budget_nets import NO_LIMITS, WIDTH, WORDS, encoder, search, text_rows
from tests.support.entry_points import entry_folder, entry_point_of, gate_of
from tests.support.generators import TinyGenerator, prepare_generator
from tests.support.graphs import SIGNATURE
from tests.support.nets import Layers
from tests.support.sources import source_folder

pytestmark = pytest.mark.usefixtures("in_process")
TABLE_BYTES = WORDS * WIDTH


def inputs_of(model):
    return read_graph(model).signatures[SIGNATURE].inputs


@pytest.fixture
def text_source(make_source):
    model = encoder().build()
    return make_source(model, text_rows(inputs_of(model)))


def error_of(source, file, rows=None, **options):
    """Returns the file's error as a share of the outputs' size, by default on the evaluation rows."""
    rows = rows or Rows(entry_folder(source).evaluation)
    sessions = Session(file, SIGNATURE, **options), Session(source.model, SIGNATURE)
    actual, exact = (np.stack([session.run(row)["y"] for row in rows]) for session in sessions)
    return np.linalg.norm(actual - exact) / np.linalg.norm(exact - exact.mean())


def weight_types(file):
    layers = (node for node in read_graph(file).all_nodes() if node.op in ("FULLY_CONNECTED", "CONV_2D"))
    return {node.layer: node.input(1).dtype for node in layers}


def test_nothing_is_searched_for_without_a_budget_or_when_the_usual_file_meets_it(text_source):
    usual = search(text_source)
    size = usual["dynamic"][0].bytes
    assert list(usual) == list(search(text_source, size=size)) == ["dynamic"]
    assert list(search(text_source, size=size - 1)) == ["dynamic", "dynamic_in_budget"]


@pytest.mark.parametrize(("lookup", "ids"), [("GATHER", "int32"), ("GATHER", "int64"), ("EMBEDDING_LOOKUP", "int32")])
def test_each_budget_is_nearly_filled_and_a_larger_one_gives_a_better_file(make_source, lookup, ids):
    model = encoder(lookup, ids).build()
    source = make_source(model, text_rows(inputs_of(model)))
    sizes = (130_000, 180_000, 230_000)
    built = search(source, budgets={str(size): SizeBudget(size_mb=size / 1e6) for size in sizes})
    errors = []
    for size in sizes:
        artifact, file = built[f"dynamic_in_{size}_budget"]
        assert 0.88 * size < artifact.bytes == file.stat().st_size <= size
        errors.append(error_of(source, file))
        assert error_of(source, file, xnnpack=False) < 1.2 * errors[-1]
    assert 0.3 > errors[0] > errors[1] > errors[2] and errors[2] < 0.05


def test_a_table_suits_the_words_that_no_sample_holds(tmp_path):
    model = encoder().build()
    source = source_folder(tmp_path / "source", model, text_rows(inputs_of(model), words=40))
    _, file = search(source, size=170_000)["dynamic_in_budget"]
    assert error_of(source, file, text_rows(inputs_of(model), seed=1)) < 1.25 * error_of(source, file)


def test_a_table_that_is_the_only_weights_does_not_pass_for_a_float_file(make_source):
    net = Layers()
    rows = net.gather_rows(net.kernel([WORDS, WIDTH], 1), net.input("input_ids", [1, 8], "int32"))
    model = net.output("y", rows).build()
    artifact, _ = search(make_source(model, text_rows(inputs_of(model))), size=150_000)["dynamic_in_budget"]
    assert artifact.precision == "dynamic"


def test_a_coded_table_follows_an_input_that_the_app_resizes(make_source):
    net = Layers()
    rows = net.gather_rows(net.kernel([WORDS, WIDTH], 1), net.input("input_ids", [1, 8], "int32"))
    graph = read_graph(net.output("y", rows).build())
    for tensor in (*graph.subgraph().inputs, *graph.subgraph().outputs):
        tensor.shape_signature = (1, -1, *tensor.shape[2:])
    model = graph_bytes(graph)
    source = make_source(model, text_rows(inputs_of(model)))
    _, file = search(source, size=150_000)["dynamic_in_budget"]
    assert error_of(source, file, [{"input_ids": np.arange(13, dtype="int32")[None]}]) < 0.1


def test_a_tied_table_is_stored_once_in_4_bits(make_source):
    model = encoder(tied=True).build()
    source = make_source(model, text_rows(inputs_of(model)))
    artifact, file = search(source, size=200_000)["dynamic_in_budget"]
    assert artifact.bytes < TABLE_BYTES + 10_000 and "int4" in weight_types(file).values()
    assert error_of(source, file) < 0.2


def test_the_layer_that_matters_less_gets_the_fewer_bits(make_source):
    source = make_source(budget_nets.unequal_branches().build())
    _, file = search(source, size=115_000)["dynamic_in_budget"]
    assert weight_types(file) == {"quiet": "int4", "loud": "int8"}
    assert error_of(source, file) < 0.02


def test_keep_float_holds_for_the_search_too(make_source):
    source = make_source(budget_nets.unequal_branches().build())
    artifact, file = search(source, size=310_000, keep_float="quiet")["dynamic_in_budget"]
    assert weight_types(file) == {"quiet": "float32", "loud": "int4"} and artifact.float_layers == ["quiet"]


def test_a_download_budget_keeps_int8_weights_and_the_gpu(make_source):
    source = make_source(budget_nets.convolutions().build())
    (usual, usual_file), *_ = search(source, precision="int8").values()
    budget = 0.7 * usual.download_bytes
    built = search(source, download=budget)
    for name, precision in (("int8_in_budget", "int8"), ("dynamic_in_budget", "dynamic")):
        artifact, file = built[name]
        assert artifact.precision == precision and set(weight_types(file).values()) == {"int8"}
        assert 0.97 * budget < len(zlib.compress(file.read_bytes(), wbits=-15)) == artifact.download_bytes <= budget
        assert error_of(source, file) < 0.2
    assert predict(read_graph(built["int8_in_budget"][1]), "gpu") == predict(read_graph(usual_file), "gpu")


def test_convolutions_get_4_bits_in_both_kinds_of_file(make_source):
    source = make_source(budget_nets.convolutions().build())
    built = search(source, size=100_000)
    for name in ("int8_in_budget", "dynamic_in_budget"):
        artifact, file = built[name]
        assert artifact.bytes <= 100_000 and "int4" in weight_types(file).values()
        assert max(error_of(source, file, xnnpack=xnnpack) for xnnpack in (True, False)) < 0.25


def test_no_layer_gets_4_bits_for_an_older_runtime(make_source):
    source = make_source(budget_nets.unequal_branches().build())
    built = search(source, size=115_000, runtime=RuntimeSettings(ios="TensorFlowLite 2.14"))
    assert "The smallest such file" in built["dynamic_in_budget"][0].reason


def test_both_budgets_hold_at_once(text_source):
    artifact, _ = search(text_source, size=190_000, download=140_000)["dynamic_in_budget"]
    assert artifact.bytes <= 190_000 and 130_000 < artifact.download_bytes <= 140_000


def test_shorter_signatures_share_the_coded_table_and_count_towards_the_budget(make_source):
    source = make_source(text_nets.transformer(width=128).build(), text_nets.token_rows([5, 9, 14, 30] * 12))
    lengths = Lengths(
        input="attention_mask", padding=0, shorter=[Length(tokens=16, signature="short")], typical_tokens=16
    )
    entry_point = entry_point_of(source).model_copy(update={"lengths": lengths})
    Source.read(source.record).model_copy(update={"entry_points": [entry_point]}).write(source.record)
    budget = 0.85 * search(source)["dynamic"][0].bytes
    artifact, file = search(source, size=budget)["dynamic_in_budget"]
    assert artifact.has_shorter_signatures and artifact.bytes <= budget
    rows = Rows(entry_folder(source).evaluation)
    assert find_mismatch(Session(file, SIGNATURE), SIGNATURE, lengths, rows, 0.05) is None


@pytest.mark.parametrize("budget", [1000, 110_000])
def test_the_smallest_file_that_passes_is_built_and_a_budget_of_its_size_is_met(text_source, budget):
    limits = NO_LIMITS.model_copy(update={"max_error": 0.12})

    def passing(built):
        files = [(artifact, file) for artifact, file in built.values() if artifact.for_size_budget and file]
        gate = gate_of(text_source, limits)
        return [artifact for artifact, file in files if gate.judge_model(Session(file, SIGNATURE)).status == "passed"]

    built = search(text_source, size=budget, limits=limits)
    assert built["dynamic_in_budget"][0].status == ("skipped" if budget == 1000 else "built")
    (smallest,) = passing(built)
    assert smallest.name == "dynamic_smallest" and budget < smallest.bytes < 0.8 * built["dynamic"][0].bytes
    assert (
        min(each.bytes for each in passing(search(text_source, size=smallest.bytes, limits=limits))) <= smallest.bytes
    )


def test_one_missed_budget_gets_a_smallest_file_for_every_kind_of_budget(text_source):
    budgets = {"": SizeBudget(size_mb=0.22), "ios": SizeBudget(download_mb=0.05)}
    built = search(text_source, budgets=budgets, limits=NO_LIMITS.model_copy(update={"max_error": 0.12}))
    assert {"dynamic_smallest", "dynamic_smallest_download"} <= built.keys()


def test_a_model_that_writes_text_is_not_searched(tmp_path):
    prepared = prepare_generator(tmp_path, TinyGenerator())
    assert "writes text" in search(prepared.folder, size=100)["dynamic_in_budget"][0].reason


def test_the_evaluation_rows_do_not_shape_the_file(tmp_path):
    model = encoder().build()
    rows, others = (text_rows(inputs_of(model), seed=seed) for seed in (0, 1))
    others[::2] = rows[::2]
    hashes = {
        search(source_folder(tmp_path / name / "source", model, own), size=160_000)["dynamic_in_budget"][0].sha256
        for name, own in (("first", rows), ("second", others))
    }
    assert len(hashes) == 1


@pytest.mark.parametrize(
    ("options", "reason"), [({"generated": True}, "Set model.samples"), ({"quantized": True}, "quantized already")]
)
def test_a_model_that_cannot_be_searched_says_why(make_source, options, reason):
    source = make_source(budget_nets.unequal_branches().build(), **options)
    artifact, _ = search(source, size=100_000)["dynamic_in_budget"]
    assert artifact.status == "skipped" and artifact.for_size_budget and reason in artifact.reason


def test_a_model_without_weights_says_so(make_source):
    net = Layers()
    source = make_source(net.output("y", net.op("TANH", [net.input("x", [1, 4])])).build())
    assert "no convolution, dense layer or table" in search(source, size=10)["dynamic_in_budget"][0].reason


def test_a_float_variant_can_do_the_search(text_source):
    assert search(text_source, size=200_000, precision="fp32")["dynamic_in_budget"][0].bytes <= 200_000


@pytest.mark.parametrize(("run_lengths", "max_error"), [((1,), 0.01), ((2, 4), 0.04), ((2,), 0.095), ((4,), 0.34)])
def test_codebooks_beat_plain_rounding_in_as_many_bits_and_keep_zeros(run_lengths, max_error):
    table = np.float32(np.random.default_rng(0).normal(size=(1000, 64)))
    table[0], table[1] = 0, table[1] / 500
    decoded = code_table(table, run_lengths).real_values()
    assert not decoded[0].any() and np.linalg.norm(decoded[1] - table[1]) < 2 * max_error * np.linalg.norm(table[1])
    assert np.linalg.norm(decoded - table) < max_error * np.linalg.norm(table)


def test_errors_cancel_across_batches_of_columns():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(2000, 30)) @ random.normal(size=(30, 300)) + random.normal(size=(2000, 300))
    steps = random.normal(0, 2, (8, 300))
    rounded = Rounder((inputs.T @ inputs)[None], largest_first=True).round(steps, 7)
    assert np.abs(rounded).max() == 7
    assert np.linalg.norm(inputs @ (rounded - steps).T) < 0.5 * np.linalg.norm(inputs @ (np.rint(steps) - steps).T)


@pytest.mark.parametrize("seed", range(5))
def test_the_allocation_is_the_best_of_all_choices(seed):
    random = np.random.default_rng(seed)
    items = [Options(*random.uniform(1, 10, (3, 4))) for _ in range(5)]

    def totals(choice):
        return np.sum([np.array(item)[:, number] for item, number in zip(items, choice, strict=True)], axis=0)

    every = [totals(choice) for choice in itertools.product(range(4), repeat=5)]
    disk = np.quantile([total[0] for total in every], 0.1)
    assert totals(allocate(items, disk, None))[2] == min(total[2] for total in every if total[0] <= disk)
    assert totals(allocate(items, 0, None))[0] == min(total[0] for total in every)
