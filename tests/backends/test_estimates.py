import json

import pytest

import litepick
from benchmarks.fit_phones import prices_as_json
from benchmarks.published_phones import read_networks
from litepick.backends.inspection import inspect
from litepick.tflite.phones import PHONES, PRICES_FILE
from litepick.tflite.reader import read_graph
from litepick.tflite.workload import Workload, total_workload
from litepick.tflite.writer import graph_bytes
from tests.support.convnets import convnet
from tests.support.graphs import Net, build_model, classifier, loop
from tests.support.nets import Layers


@pytest.fixture
def inspected(tmp_path):
    def run(model):
        (path := tmp_path / "model.tflite").write_bytes(model)
        return litepick.inspect(path)

    return run


def by_setting(result):
    return {(entry["phone"], entry["delegate"], entry["threads"]): entry for entry in result["estimates"]}


def test_a_cnn_is_estimated_on_six_phones_on_the_cpu_and_the_gpu(inspected):
    result = inspected(convnet(64, 6))
    estimates = by_setting(result)
    gpus = {(name, "metal" if phone.platform == "ios" else "gpu", None) for name, phone in PHONES.items()}
    assert set(estimates) == {(name, "xnnpack", threads) for name in PHONES for threads in (1, 2)} | gpus
    assert all(0 < entry["low_ms"] < entry["latency_ms"] < entry["high_ms"] for entry in estimates.values())
    assert estimates["a03s", "xnnpack", 1]["latency_ms"] > 3 * estimates["pixel4", "xnnpack", 1]["latency_ms"]
    assert result["no_estimates_because"] is None


def test_twice_the_layers_take_twice_as_long_and_int8_is_faster(inspected):
    models = convnet(64, 4), convnet(64, 8), convnet(64, 8, int8=True)
    short, long, int8 = (by_setting(inspected(model))["pixel4", "xnnpack", 1]["latency_ms"] for model in models)
    assert long == pytest.approx(2 * short, rel=0.01)
    assert 1.5 < long / int8 < 5


def test_half_precision_widens_the_range_only_on_phones_that_have_it(inspected):
    graph = read_graph(convnet(64, 6))
    plain = by_setting(inspected(graph_bytes(graph)))
    graph.metadata["reduced_precision_support"] = memoryview(b"fp16accfp16")
    half = by_setting(inspected(graph_bytes(graph)))
    assert half["a03s", "xnnpack", 1] == plain["a03s", "xnnpack", 1]
    assert half["pixel4", "xnnpack", 1]["low_ms"] < 0.6 * plain["pixel4", "xnnpack", 1]["low_ms"]


def test_a_gpu_that_would_leave_work_to_the_cpu_gets_no_estimate(inspected):
    net = Layers()
    features = net.op("ROUND", [net.convolve(net.input("x", [1, 64, 64, 16]), 64)])
    result = inspected(net.output("y", net.convolve(features, 64)).build())
    assert {entry["delegate"] for entry in result["estimates"]} == {"xnnpack"}


def sequence_model():
    net = Layers()
    return net.output("y", net.linear(net.input("x", [128, 256]), 256)).build()


def dynamic_range_model():
    net = Net()
    x = net.input("x", [1, 64, 64, 16])
    return net.output("y", net.conv(x, 16, weights="int8")).build()


def model_with(op):
    net = Net()
    features = net.conv(net.input("x", [1, 64, 64, 16]), 16)
    return net.output("y", net.op(op, [features], [1, 256, 256, 16])).build()


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (classifier().build(), "far smaller"),
        (convnet(2048, 6), "far larger"),
        (build_model(loop(3)), "loops or branches"),
        (sequence_model(), "dense layers over sequences"),
        (dynamic_range_model(), "dynamic-range layers"),
        (model_with("RESIZE_BILINEAR"), "goes to RESIZE_BILINEAR"),
        (model_with("MyOwnOp"), "custom ops is not known: MyOwnOp"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_graph_unlike_the_published_ones_gets_a_reason_and_no_estimate(inspected, tmp_path, model, reason):
    result = inspected(model)
    assert result["estimates"] == [] and reason in result["no_estimates_because"]
    assert reason in " ".join(inspect(tmp_path / "model.tflite").as_text().split())


def test_the_text_has_a_row_for_each_phone(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(convnet(64, 6))
    text = inspect(path).as_text()
    assert "These are estimates" in text and all(phone.title in text for phone in PHONES.values())


def test_the_work_of_a_convolution_is_counted_by_its_kind():
    net = Layers()
    x = net.input("x", [1, 10, 10, 8])
    for name, output in {
        "a": net.convolve(x, 4),
        "b": net.convolve(x, 4, (1, 1)),
        "c": net.convolve(x, 4, groups=2),
    }.items():
        net.output(name, output)
    graph = read_graph(net.build())
    assert total_workload(graph, graph.subgraph()) == {
        "float": Workload(
            nodes=2,
            products=100 * 4 * 8,
            window_products=100 * 4 * 72,
            weights=4 * (72 + 8 + 36),
            values=3 * 400,
            patch_values=100 * 72,
            grouped_products=100 * 4 * 36,
        )
    }


def test_the_prices_that_ship_are_those_that_the_script_fits(test_data):
    fitted = json.loads(prices_as_json(read_networks(test_data / "phones")))["fits"]
    for ours, theirs in zip(json.loads(PRICES_FILE.read_bytes())["fits"], fitted, strict=True):
        assert ours.pop("nanoseconds") == pytest.approx(theirs.pop("nanoseconds"), rel=0.01, abs=1e-6)
        assert ours == pytest.approx(theirs, abs=0.002)


def test_a_published_mobilenet_is_estimated_within_a_fifth(test_data):
    """The shared file is TensorFlow's own MobileNetV1 0.25, and the timings are of another implementation."""
    (measured,) = (network for network in read_networks(test_data / "phones") if network.name == "mobilenet_wd4")
    estimates = by_setting(litepick.inspect(test_data / "models/mobilenet_v1_025_float.tflite"))
    for phone in PHONES:
        estimate = estimates[phone, "xnnpack", 1]
        assert estimate["latency_ms"] == pytest.approx(measured.milliseconds[phone, 1, "float"], rel=0.2)
