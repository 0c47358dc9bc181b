"""A rewrite costs no platform its accelerator, in any file that is made from the rewritten graph."""

import pytest

from litepick.backends.predict import predict, registry
from litepick.config.model import ModelSettings
from litepick.config.runtime import RuntimeSettings
from litepick.config.samples import SampleSettings
from litepick.config.variant import VariantSettings
from litepick.core.layout import SourceFolder
from litepick.records.prepared import PreparedSource
from litepick.stages.convert import prepare_source
from litepick.tflite.kernel_faults import faults_of
from litepick.tflite.reader import read_graph
from litepick.variants import rewriting
from litepick.variants.parents import ACCELERATED, REWRITTEN, Parent
from litepick.variants.quantize import build
from litepick.variants.rewrite.command import rewrite_file
from litepick.variants.rewrite.losses import crashing_nodes
from tests.support.graphs import SIGNATURE, Net, build_model, loop
from tests.support.nets import Layers
from tests.support.random_nets import FLOAT_STEPS, RandomNet
from tests.support.sources import random_rows, source_folder
from tests.support.variants import InProcessWorker

RUNTIMES = [RuntimeSettings(), RuntimeSettings(android="LiteRT 2.3")]
MODERN = "flatten_classifier sequence_gru shuffle_net squeeze_excite_net text_encoder vision_transformer"


@pytest.fixture(autouse=True)
def no_worker(monkeypatch):
    monkeypatch.setattr("litepick.core.worker_pool.Worker", InProcessWorker)
    monkeypatch.setattr(build, "Worker", InProcessWorker)


def rewritten_source(root, model, runtime=RUNTIMES[0]):
    # 0 and 1 are valid indices into any table.
    rows = [{name: x % 2 if x.dtype == "int32" else x for name, x in row.items()} for row in random_rows(model, 8)]
    folder = source_folder(root, model, rows)
    rewriting.rewrite_source(folder, runtime.oldest, 60, runtime.compiled_model)
    return PreparedSource.read(folder)


def assert_no_loss(root, model, runtime, precisions=("fp32", "fp16", "dynamic", "int8")):
    """Compares each variant with the one that the converted graph gives. Returns the graphs that they came from."""
    prepared_source, parents = rewritten_source(root / "source", model, runtime), {}
    for precision in precisions if Parent.rewritten(prepared_source, REWRITTEN) else ():
        quantize = build.Quantize(precision, VariantSettings(precision=precision, extras=False), runtime)
        (plain,) = quantize.apply(Parent.converted(prepared_source), prepared_source, root / f"plain_{precision}")
        made, *_ = quantize.apply_to_graphs(prepared_source, root / precision)
        if not (plain.file and made.file):
            continue
        parents[precision] = made.parent
        graphs = read_graph(root / f"plain_{precision}" / plain.file), read_graph(root / precision / made.file)
        for name in () if crashing_nodes(graphs[0]) else registry(runtime.compiled_model):
            before, after = (predict(graph, name, compiled_model=runtime.compiled_model) for graph in graphs)
            subject = (root.name, precision, name, before.share, after.share)
            for limit in (0.8, 0.9) if name != "xnnpack" and not before.expected_to_fail else ():
                assert before.share < limit or (after.share >= limit and not after.expected_to_fail), subject
            if precision == "fp32" and not before.expected_to_fail and (name == "xnnpack" or before.share >= 0.8):
                assert after.share >= before.share or len(after.left_on_cpu) <= len(before.left_on_cpu), subject
    return parents


def test_a_dynamic_range_file_keeps_the_dense_layers_that_replaced_matrix_products(tmp_path):
    net = Layers()
    x = net.input("x", [1, 8, 128])
    for _ in range(3):
        x = net.layer_norm(net.matmul(x, net.kernel([128, 128], 128)))
    prepared_source = rewritten_source(tmp_path / "source", net.output("y", x).build())
    quantize = build.Quantize("dynamic", VariantSettings(precision="dynamic", extras=False), RUNTIMES[0])
    made, *_ = quantize.apply_to_graphs(prepared_source, tmp_path / "dynamic")
    assert made.parent == REWRITTEN


def scaled_norm():
    """Cancelling its reshapes gives both operands of the MUL one rank, and Metal then refuses to broadcast them."""
    net = Layers()
    x = net.reshape(net.convolve(net.input("x", [1, 4, 4, 3]), 8), [1, 16, 8])
    for _ in range(3):
        x = net.op("TANH", [net.linear(x, 8)])
    x = net.binary("MUL", net.op("RSQRT", [net.reduce("MEAN", net.op("EXP", [x]), [2])]), net.weights([8]))
    for _ in range(3):
        x = net.op("TANH", [net.linear(x, 8)])
    return net.output("y", net.linear(net.reshape(x, [1, 16, 2, 4]), 4))


@pytest.mark.parametrize("runtime", RUNTIMES, ids=["1.4", "2.3"])
def test_a_cure_for_the_gpu_does_not_cost_metal(tmp_path, runtime):
    assert predict(read_graph(scaled_norm().build()), "metal").share >= 0.8
    assert_no_loss(tmp_path, scaled_norm().build(), runtime)


def for_the_gpu_or_nnapi(width):
    net = Layers()
    x = net.input("x", [1, 8, width])
    # The GPU refuses this ADD, and NNAPI the two GELUs. Once the reshapes go, the GELUs are over 20% of the nodes.
    y = net.binary("ADD", net.op("GELU", [net.linear(x, width, keep=False)]), x)
    for shape in ([1, 8 * width], [1, 4, 2 * width], [1, 2, 4 * width], [1, 8, width]):
        y = net.reshape(y, shape)
    return net.output("y", net.linear(net.op("GELU", [net.linear(y, width)]), width)).build()


@pytest.mark.parametrize(("scales", "gains_the_gpu"), [("auto", True), ("per_tensor", False)])
def test_a_dynamic_range_file_takes_the_second_graph_unless_it_is_meant_for_nnapi(tmp_path, scales, gains_the_gpu):
    prepared_source = rewritten_source(tmp_path / "source", for_the_gpu_or_nnapi(128))
    settings = VariantSettings(precision="dynamic", dense_scales=scales, extras=False)
    (made,) = build.Quantize("dynamic", settings, RUNTIMES[0]).apply_to_graphs(prepared_source, tmp_path / "dynamic")
    assert (made.parent == ACCELERATED) == gains_the_gpu
    assert (predict(read_graph(tmp_path / "dynamic" / made.file), "gpu").share == 1) == gains_the_gpu


def test_a_cure_for_the_gpu_that_would_cost_nnapi_goes_into_the_second_graph(tmp_path):
    prepared_source = rewritten_source(tmp_path / "source", for_the_gpu_or_nnapi(8))
    main = Parent.rewritten(prepared_source, REWRITTEN) or Parent.converted(prepared_source)
    second = Parent.rewritten(prepared_source, ACCELERATED)
    assert predict(read_graph(main.model), "nnapi").share >= 0.8 > predict(read_graph(second.model), "nnapi").share
    assert predict(read_graph(main.model), "gpu").share < predict(read_graph(second.model), "gpu").share == 1


def test_attention_with_constant_queries_runs_on_the_gpu(tmp_path):
    net = Layers()
    keys = net.linear(net.input("x", [1, 3, 32, 64]), 64)
    model = net.output("y", net.op("SOFTMAX", [net.matmul(net.weights([1, 3, 1, 32]), keys)], beta=1.0)).build()
    assert predict(read_graph(model), "gpu").expected_to_fail
    rewritten = Parent.rewritten(rewritten_source(tmp_path / "source", model), REWRITTEN)
    coverage = predict(read_graph(rewritten.model), "gpu")
    assert coverage.share == 1 and not coverage.expected_to_fail


def test_the_command_protects_the_delegates_that_it_serves_later(tmp_path):
    outcome = rewrite_file(scaled_norm().write(tmp_path / "in.tflite"), tmp_path / "out.tflite", ["gpu", "metal"])
    before, after = outcome.coverage["metal"]
    assert after.share >= before.share >= 0.8


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(100, 125), marks=pytest.mark.slow)])
def test_random_graphs_lose_no_accelerator(tmp_path, seeds):
    compared = 0
    for seed in seeds:
        model = RandomNet(seed, FLOAT_STEPS, 2 + seed % 7).net.build()
        for place, runtime in enumerate(RUNTIMES):
            compared += len(assert_no_loss(tmp_path / f"{seed}_{place}", model, runtime))
    assert compared > 2 * len(seeds)


@pytest.mark.parametrize(("seed", "runtime"), [(157, RUNTIMES[1]), (276, RUNTIMES[1])])
def test_a_file_that_would_lose_one_only_when_quantized_is_made_from_the_converted_graph(tmp_path, seed, runtime):
    parents = assert_no_loss(tmp_path, RandomNet(seed, FLOAT_STEPS, 2 + seed % 7).net.build(), runtime)
    assert (parents["fp32"], parents["int8"]) == ("rewritten", "source")


@pytest.mark.slow
@pytest.mark.parametrize("name", MODERN.split())
def test_the_modern_models_lose_no_accelerator(tmp_path, test_data, name):
    signed = SourceFolder(tmp_path / "signed")
    prepare_source(ModelSettings(path=str(test_data / "modern-models" / f"{name}.tflite")), SampleSettings(), signed)
    for place, runtime in enumerate(RUNTIMES):
        assert_no_loss(tmp_path / str(place), signed.model.read_bytes(), runtime)
        prepared_source = PreparedSource.read(SourceFolder(tmp_path / str(place) / "source"))
        graph = read_graph((Parent.rewritten(prepared_source, REWRITTEN) or Parent.converted(prepared_source)).model)
        assert min(predict(graph, gpu, compiled_model=runtime.compiled_model).share for gpu in ("gpu", "metal")) > 0.9


def test_a_node_that_the_apps_would_crash_on_is_rewritten(tmp_path):
    net = Layers()
    net.output("y", net.binary("POW", net.op("EXP", [net.input("x", [1, 2, 3, 2, 3])]), 0.3))
    assert any(map(faults_of, read_graph(net.build()).subgraph().nodes))
    rewritten = Parent.rewritten(rewritten_source(tmp_path / "source", net.build()), REWRITTEN)
    assert not any(map(faults_of, read_graph(rewritten.model).subgraph().nodes))


@pytest.mark.parametrize("shares_the_loop", [False, True])
def test_what_a_second_signature_runs_is_left_alone(tmp_path, shares_the_loop):
    def there_and_back(net, x):
        return net.op("TANH", [net.reshape(net.reshape(x, [1, 1, 1, 2, 2]), [1, 4])])

    main, condition, body = loop(2)
    second = loop(2)[0] if shares_the_loop else Net()
    second.signature = "second"
    second.output("z", there_and_back(second, second.inputs.get("x") or second.input("x", [1, 4])))
    main.output("y", there_and_back(main, main.outputs["y"]))
    body.output("x", there_and_back(body, body.outputs["x"]))
    model = build_model([main, condition, body, second])
    rewritten = read_graph(Parent.rewritten(rewritten_source(tmp_path / "source", model), REWRITTEN).model)
    before, after = ([len(one.nodes) for one in graph.subgraphs] for graph in (read_graph(model), rewritten))
    assert rewritten.subgraph(SIGNATURE).index == 0
    assert [old != new for old, new in zip(before, after, strict=True)] == [True, False, not shares_the_loop, False]
