"""Runs every kind of file that litepick makes on the apps' default releases, and compares the answers with ours.

Wherever `check` would let a file ship, it must be right. Ordinary files must also be allowed to ship.
"""

import json
import re
from pathlib import Path

import litert_quantizer
import numpy as np
import pytest
import yaml

from litepick.backends import CPU_PATHS, DEFAULT_CPU
from litepick.check.app_runtimes import runtime_findings
from litepick.config.runtime import RuntimeSettings
from litepick.config.variant import VariantSettings
from litepick.core.layout import SourceFolder
from litepick.records.prepared import PreparedSource
from litepick.sources.loading import tensorflow_worker
from litepick.stages import convert
from litepick.tflite.extract import by_index
from litepick.tflite.forms import form_of
from litepick.tflite.graph import Signature
from litepick.tflite.reader import read_graph
from litepick.tflite.session import quantize
from litepick.tflite.tested_forms import TESTED_RELEASES
from litepick.tflite.writer import save_graph
from litepick.variants import rewriting
from litepick.variants.quantize import build
from tests.support import awkward_models, budget_nets, converter_quantized, networks, source_models
from tests.support.converting import Converted, Lent
from tests.support.graphs import SIGNATURE
from tests.support.nets import Layers
from tests.support.other_releases import Job
from tests.support.projects import REPOSITORY
from tests.support.results import a_check, a_variant
from tests.support.sources import random_rows, source_folder
from tests.support.variants import InProcessWorker, conv_net, fragile_net

pytestmark = pytest.mark.rig

IOS, ANDROID, OURS = TESTED_RELEASES
DEFAULTS = RuntimeSettings()
NOT_ON_IOS = {IOS: set(CPU_PATHS)}
# These are shares of an output's range. Releases round integers a little differently, and later layers spread that.
MAX_FLOAT_ERROR, MAX_INTEGER_ERROR = 1e-4, 0.04
BUILT_IN = {
    path.stem: settings
    for path in sorted((REPOSITORY / "conf/variant").glob("*.yaml"))
    if "recipe" not in (settings := yaml.safe_load(path.read_text()))
}
TUNED = {
    "all_integer": {"precision": "int8", "all_integer": True},
    "per_channel": {"precision": "int8", "dense_scales": "per_channel"},
    "dynamic_per_channel": {"precision": "dynamic", "dense_scales": "per_channel"},
    "dynamic_int4": {"precision": "dynamic", "dense_bits": 4},
}
REWRITTEN_NETS = (
    *(networks.shifted_windows, networks.rotary_attention, networks.detection_head, networks.pixel_shuffles),
    *(networks.bidirectional_lstm, networks.causal_convolutions, networks.audio_front_end, networks.channels_first),
    networks.skipping_strides,
)
STOCK_RECIPES = Path(litert_quantizer.__file__).with_name("recipes")


@pytest.fixture(autouse=True)
def without_workers(monkeypatch):
    for module in (build, rewriting, convert):
        monkeypatch.setattr(module, "Worker", InProcessWorker)


def tied_embedding():
    """A small language model, whose table both looks up the tokens and scores the next ones."""
    net = Layers()
    table = net.kernel([96, 64], 8)
    x = net.op("EMBEDDING_LOOKUP", [net.input("tokens", [6], "int32"), table], [6, 64], "float32")
    x = net.layer_norm(net.reshape(x, [1, 6, 64]))
    attention = net.op("SOFTMAX", [net.matmul(net.linear(x, 64), net.linear(x, 64), adj_y=True)], beta=0.125)
    x = net.binary("ADD", x, net.matmul(attention, x))
    x = net.linear(net.op("GELU", [net.linear(x, 128, fused_activation_function="RELU")]), 64)
    return net.output("y", net.op("FULLY_CONNECTED", [x, table, None], [1, 6, 96], keep_num_dims=True))


def products_with_weights():
    """Matrix products with constant weights, as converters from ONNX write dense layers."""
    net = Layers()
    x = net.matmul(net.input("x", [2, 3, 4, 32]), net.kernel([32, 32], 32))
    return net.output("y", net.matmul(net.reshape(x, [1, 24, 32]), net.kernel([32, 48], 32)))


def large_enough_for_extras():
    net = Layers()
    x = net.convolve(net.input("x", [1, 16, 16, 32]), 48, fused_activation_function="RELU")
    x = net.linear(net.reshape(x, [1, 96, 128]), 128, fused_activation_function="RELU")
    return net.output("y", net.linear(net.reshape(net.index(x, slice(None), slice(12)), [1, 6, 256]), 4096))


def slower_when_rewritten():
    """Its rewrite for the accelerators is slower on the CPU, so it gets a second rewritten graph."""
    net = Layers()
    x = net.op("LEAKY_RELU", [net.input("x", [1, 64, 64, 16])], alpha=0.2)
    return net.output("y", net.convolve(net.op("TANH", [x]), 1, (1, 1)))


def source_of(net, folder):
    model = net.build()
    source = source_folder(folder / "source", model, random_rows(model, 24))
    rewriting.rewrite_source(source, DEFAULTS.oldest, timeout_s=600)
    return source


def files_of(source, variants):
    """Builds these variants and their extras, and returns the files by name."""
    files = {}
    for name, settings in variants.items():
        folder = source.root.parent / name
        quantizer = build.Quantize(name, VariantSettings(**settings), DEFAULTS)
        for artifact in quantizer.apply_to_graphs(PreparedSource.read(source), folder):
            assert artifact.status != "failed", artifact.reason
            if artifact.file:
                files[f"{source.root.parent.name}/{artifact.name}"] = next(folder.rglob(artifact.file))
    return files


def refused_paths(graph):
    """Returns the CPU paths that `check` refuses, by the release of each platform."""
    entry_point = a_check().source.main_entry_point.model_copy(update={"signature": next(iter(graph.signatures))})
    findings = runtime_findings(a_variant("fp32").artifact, graph, entry_point, DEFAULTS)
    return {
        release: set(CPU_PATHS if platform in findings["unfit_for"] else findings["faulty_on"].get(platform, ()))
        for platform, release in (("ios", IOS), ("android", ANDROID))
    }


def rows_for(signature):
    random = np.random.default_rng(0)

    def values(tensor):
        if tensor.dtype == "float32" or tensor.quantization:
            return quantize(random.uniform(-1, 1, tensor.shape), tensor.dtype, tensor.scale, tensor.zero_point)
        return random.integers(0, 8, tensor.shape).astype(tensor.dtype)

    return [{name: values(tensor) for name, tensor in signature.inputs.items()} for _ in range(2)]


def problem_with(answer, ours, graph):
    """Returns what is wrong with a release's answer, or None if it agrees with that of our own runtime."""
    if isinstance(answer, str):
        return answer
    has_integers = any(tensor.quantization or tensor.block_parameters for tensor in graph.all_tensors())
    for name in ours[0]:
        actual, expected = (np.float64([row[name] for row in rows]) for rows in (answer, ours))
        error = np.abs(actual - expected).max() / (np.ptp([0, *expected.flat]) or 1)
        if not error <= (MAX_INTEGER_ERROR if has_integers else MAX_FLOAT_ERROR):
            return f"{name} is off by {error:.2%} of its range"
    return None


def hold_to_the_releases(run_on, files, rows_for=rows_for):
    """Asserts that each file is right wherever it may ship, and returns the paths that are refused, where any are."""
    graphs = {name: read_graph(file) for name, file in files.items()}
    refused = {name: refused_paths(graph) for name, graph in graphs.items()}
    jobs = {
        (name, key, path): Job(files[name], rows_for(signature), path == DEFAULT_CPU, key)
        for name, graph in graphs.items()
        for key, signature in graph.signatures.items()
        for path in CPU_PATHS
    }
    answers = zip(jobs, run_on(OURS, jobs.values()), strict=True)
    # `check` drops a path on which our own runtime fails.
    ours = {job: answer for job, answer in answers if not isinstance(answer, str)}
    assert {name for name, _, _ in ours} == files.keys()
    problems = []
    for release in (IOS, ANDROID):
        allowed = [(name, key, path) for name, key, path in ours if path not in refused[name][release]]
        for job, answer in zip(allowed, run_on(release, map(jobs.get, allowed)), strict=True):
            if problem := problem_with(answer, ours[job], graphs[job[0]]):
                problems.append(f"{job} on {release}: {problem}")
    assert not problems, "\n".join(problems)
    return {
        name: {release: paths for release, paths in by_release.items() if paths}
        for name, by_release in refused.items()
        if any(by_release.values())
    }


def test_built_in_variants_their_extras_and_rewritten_graphs(run_on, tmp_path):
    files = files_of(source_of(fragile_net(), tmp_path / "fragile"), {"int8_mixed": BUILT_IN["int8_mixed"]})
    plain = {name: BUILT_IN[name] for name in ("dynamic", "int8")}
    files |= files_of(source_of(large_enough_for_extras(), tmp_path / "large"), plain)
    for net in (conv_net, tied_embedding, products_with_weights):
        files |= files_of(source_of(net(), tmp_path / net.__name__), BUILT_IN | TUNED)
    without_search = {name: settings for name, settings in BUILT_IN.items() if not settings.get("search")}
    for net in REWRITTEN_NETS:
        files |= files_of(source := source_of(net(), tmp_path / net.__name__), without_search)
        assert (source.root / "rewritten").exists()
    files |= files_of(source_of(slower_when_rewritten(), tmp_path / "slower"), without_search)
    assert {"large/dynamic_per_tensor", "large/dynamic_int4", "large/int8_per_tensor"} <= files.keys()
    assert {"large/int8_dynamic_dense", "slower/fp32_accelerated", "slower/fp16_accelerated"} <= files.keys()
    assert hold_to_the_releases(run_on, files) == {}


def test_files_within_a_size_budget(run_on, tmp_path):
    files = budget_nets.files_of_every_form(tmp_path)
    forms = {form_of(node) for file in files.values() for node in read_graph(file).all_nodes()}
    assert {"CONV_2D int8 int4/channel to int8", "FULLY_CONNECTED float32 int4/channel to float32"} <= forms
    assert {"FULLY_CONNECTED int8 int4 to int8", "CONV_2D int8 int8/channel to int8"} <= forms
    assert {"gather/dynamic_in_40_size_budget", "tied/dynamic_in_66_size_budget"} <= files.keys()
    assert hold_to_the_releases(run_on, files) == {}


def recipe(folder, operation, bits, granularity, algorithm="min_max_uniform_quantize"):
    weights = {"num_bits": bits, "symmetric": True, "granularity": granularity}
    config = {"weight_tensor_config": weights, "compute_precision": "INTEGER"}
    rule = {"regex": ".*", "operation": operation, "algorithm_key": algorithm, "op_config": config}
    path = folder / f"{operation}_{bits}_{granularity}_{algorithm.partition('_')[0]}.json".lower().replace("*", "all")
    path.write_text(json.dumps([rule]))
    return path


def test_recipes(run_on, tmp_path):
    # The quantizer's folder also holds a recipe for another container, and an example for one particular model.
    recipes = [path for path in sorted(STOCK_RECIPES.glob("*.json")) if not re.search("litertlm|sample", path.name)]
    recipes += (REPOSITORY / "conf/variant/recipes").glob("*.json")
    files = files_of(source_of(conv_net(), tmp_path / "cnn"), {path.stem: {"recipe": path} for path in recipes})
    recipes += [recipe(tmp_path, "EMBEDDING_LOOKUP", 8, scales) for scales in ("CHANNELWISE", "TENSORWISE")]
    recipes += [recipe(tmp_path, op, 4, "BLOCKWISE_32") for op in ("*", "FULLY_CONNECTED")]
    recipes += [recipe(tmp_path, "FULLY_CONNECTED", 8, "CHANNELWISE", "HADAMARD_ROTATION")]
    files |= files_of(source_of(tied_embedding(), tmp_path / "tied"), {path.stem: {"recipe": path} for path in recipes})
    refused = hold_to_the_releases(run_on, files)
    # The stock recipes give a table a scale per row, which iOS would compute wrongly.
    assert refused["tied/dynamic_wi8_afp32_recipe"] == refused["tied/embedding_lookup_8_channelwise_min"] == NOT_ON_IOS
    assert refused["tied/fully_connected_8_channelwise_hadamard"] == refused["cnn/int4_dense"] == NOT_ON_IOS
    # One of its dense layers has a fused activation, which the built-in blockwise kernel leaves out.
    assert refused["tied/fully_connected_4_blockwise_32_min"] == NOT_ON_IOS | {ANDROID: set(CPU_PATHS)}
    assert not refused.keys() & {
        *(f"{net}/default_{kind}_recipe" for net in ("cnn", "tied") for kind in ("a8w8", "af32w8float")),
        *("cnn/default_a16w8_recipe", "cnn/dynamic_wi8_afp32_recipe", "tied/embedding_lookup_8_tensorwise_min"),
    }


def test_sources_from_keras_and_from_tensorflows_converter(run_on, tmp_path, monkeypatch):
    with tensorflow_worker(900, tmp_path) as tensorflow:
        monkeypatch.setattr(convert, "tensorflow_worker", lambda *_: Lent(tensorflow))
        files = {path.stem: path for path in tensorflow.call(converter_quantized.write_all, tmp_path)}
        (trained := tmp_path / "quantization_aware").mkdir()
        (keras := tmp_path / "keras").mkdir()
        for folder, model in (
            (trained, tensorflow.call(awkward_models.fake_quantized, trained)),
            (keras, tensorflow.call(source_models.build, "recurrent_3", keras)),
        ):
            Converted(model["path"], source := SourceFolder(folder / "source"), samples=folder / "samples.npz")
            files |= files_of(source, {name: BUILT_IN[name] for name in ("fp32", "fp16", "dynamic", "int8")})
    assert {"quantization_aware/int8", "keras/int8"} <= files.keys()
    assert hold_to_the_releases(run_on, files) == {}


def test_published_quantized_sources_and_the_reported_recipe(run_on, test_data, tmp_path):
    files = {}
    for pattern in ("*int8.tflite", "*_hybrid.tflite", "*_fp16.tflite", "lyra_*.tflite"):
        for path in (test_data / "models").glob(pattern):
            graph, files[path.stem] = read_graph(path), tmp_path / path.name
            main = graph.subgraph()
            by_position = Signature(SIGNATURE, 0, by_index(main.inputs), by_index(main.outputs))
            graph.signatures = graph.signatures or {SIGNATURE: by_position}
            save_graph(graph, files[path.stem])
    blockwise = {"blockwise": {"recipe": test_data / "cases/open/blockwise_recipe.json"}}
    files |= files_of(source_of(fragile_net(2), tmp_path / "dense"), blockwise)
    assert {"ssd_mobilenet_v1_uint8", "movenet_lightning_int8", "kws_dscnn_hybrid"} <= files.keys()
    assert hold_to_the_releases(run_on, files) == {"dense/blockwise": NOT_ON_IOS | {ANDROID: {DEFAULT_CPU}}}
