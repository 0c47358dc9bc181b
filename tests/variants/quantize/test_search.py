"""Tests the search's logic with made-up trials, and then the whole search with real models."""

import pytest

from litepick.config.accuracy import AccuracySettings
from litepick.tflite.session import Session
from litepick.variants.quantize.search import MAX_ROUNDS, Search, Trial
from tests.support.graphs import SIGNATURE, Net
from tests.support.sources import random_rows
from tests.support.variants import Variant, fragile_net


class AdditiveRunner:
    """Each node adds its own noise. Calibration rows pass up to 1, and evaluation rows up to `gate`."""

    def __init__(self, noise, gate=1.0):
        self.noise, self.gate = noise, gate
        self.trials = self.judgements = 0

    def noise_of(self, integer):
        self.trials += 1
        return sum(self.noise[node] for node in integer)

    def try_keeping(self, kept):
        noise = self.noise_of(self.noise.keys() - kept)
        return Trial(noise, noise <= 1)

    def is_worthwhile(self, kept):
        return len(kept) <= 0.75 * len(self.noise)

    def passes_gate(self, kept):
        self.judgements += 1
        return sum(noise for node, noise in self.noise.items() if node not in kept) <= self.gate


def search(runner, costs=None, max_trials=200):
    return Search(runner, {node: (costs or {}).get(node, 1) for node in runner.noise}, max_trials).run()


@pytest.mark.parametrize("nodes", [5, 60, 2000])
def test_finds_exactly_the_fragile_nodes_within_its_trials(nodes):
    runner = AdditiveRunner(dict.fromkeys(range(nodes), 0.1 / nodes) | {1: 50, nodes - 2: 3})
    assert search(runner) == {1, nodes - 2}
    assert runner.trials <= 200


def test_a_good_estimate_spares_the_trials_of_single_nodes_and_a_bad_one_loses_nothing():
    noise = dict.fromkeys(range(200), 0.0005) | {1: 50, 198: 3}
    trials = []
    for estimated in (noise, {node: -value for node, value in noise.items()}):
        runner = AdditiveRunner(noise)
        assert Search(runner, dict.fromkeys(noise, 1), 200).run(estimated) == {1, 198}
        trials.append(runner.trials)
    assert trials[0] <= 12 < trials[1]


def test_prefers_cheap_nodes_to_a_costly_one():
    runner = AdditiveRunner({0: 0.6, 1: 0.4, 2: 0.4, 3: 0, 4: 0})
    assert search(runner, {0: 100}) == {1, 2}


def test_keeps_more_when_the_gate_is_stricter_than_the_calibration_rows():
    runner = AdditiveRunner({0: 0.5, 1: 0.2, 2: 0.05, 3: 0.01, 4: 0}, gate=0.1)
    assert search(runner) == {0, 1}


def test_gives_up_when_every_node_is_fragile():
    runner = AdditiveRunner(dict.fromkeys(range(20), 5))
    assert search(runner) is None
    assert runner.judgements == 0


@pytest.mark.parametrize("max_trials", [1, 2, 3, 10, 50])
def test_never_passes_its_bounds(max_trials):
    runner = AdditiveRunner({node: 0.7**node for node in range(100)}, gate=-1)
    assert search(runner, max_trials=max_trials) is None
    assert runner.trials <= max_trials
    assert runner.judgements <= MAX_ROUNDS + 1


@pytest.mark.usefixtures("in_process")
def test_a_fragile_model_is_repaired_and_its_layers_can_be_pinned(make_source, monkeypatch):
    monkeypatch.delattr(Search, "_noise_per_node")  # the estimate from one pass is enough
    source = make_source(fragile_net().build())
    assert Variant(source, "int8", precision="int8").accuracy().status == "failed"
    mixed = Variant(source, "mixed", precision="int8", search=True)
    assert mixed.artifact.float_layers == ["dense_0", "dense_1"]
    assert mixed.artifact.integer_compute_share == pytest.approx(4 / 6, abs=0.001)
    assert mixed.accuracy().status == "passed"
    pinned = Variant(source, "pinned", precision="int8", keep_float=mixed.artifact.float_layers)
    assert pinned.artifact.sha256 == mixed.artifact.sha256


@pytest.mark.usefixtures("in_process")
def test_layers_can_be_pinned_when_the_converter_named_them_alike(make_source):
    net = fragile_net()
    for tensor, _ in net.tensors:
        if tensor.name.startswith("dense_"):
            tensor.name = f"{'scope/' * 50};{tensor.name}"
    source = make_source(net.build())
    mixed = Variant(source, "mixed", precision="int8", search=True).artifact
    assert len(set(mixed.float_layers)) == 2
    assert Variant(source, "pinned", precision="int8", keep_float=mixed.float_layers).artifact.sha256 == mixed.sha256


@pytest.mark.usefixtures("in_process")
def test_a_sound_model_gets_plain_int8_with_no_search(source, monkeypatch):
    monkeypatch.delattr(Search, "run")
    mixed = Variant(source, "mixed", precision="int8", search=True).artifact
    assert (mixed.sha256, mixed.float_layers) == (Variant(source, "int8", precision="int8").artifact.sha256, [])


@pytest.mark.usefixtures("in_process")
def test_there_is_no_search_where_dynamic_range_passes_and_is_as_fast(make_source, monkeypatch):
    """One row in ten is a thousand times as loud, so no one scale fits the rest."""
    monkeypatch.delattr(Search, "run")
    net = Net()
    hidden = net.op("FULLY_CONNECTED", [net.input("x", [1, 64]), net.weights([64, 64]), None], [1, 64])
    model = net.output("y", net.op("L2_NORMALIZATION", [hidden], fused_activation_function="NONE")).build()
    rows = [{"x": row["x"] * (1 if number % 10 > 1 else 1000)} for number, row in enumerate(random_rows(model, 128))]
    source = make_source(model, rows)
    mixed = Variant(source, "mixed", precision="int8", search=True)
    assert mixed.artifact.sha256 == Variant(source, "dynamic", precision="dynamic").artifact.sha256
    assert mixed.accuracy().status == "passed"


@pytest.mark.usefixtures("in_process")
def test_no_mix_is_offered_when_none_passes(source):
    artifact = Variant(source, precision="int8", search=True, accuracy=AccuracySettings(max_error=1e-6)).artifact
    assert artifact.status == "skipped"
    assert "no mix passed" in artifact.reason


@pytest.mark.usefixtures("in_process")
def test_a_node_whose_scales_xnnpack_refuses_is_found(make_source):
    net = Net()
    x = net.input("x", [1, 1])
    twice = net.op("CONCATENATION", [x, x], [1, 2], axis=1)
    cancelled = net.op(
        "FULLY_CONNECTED", [twice, net.constant([[1e3, -1e3]]), net.constant([1e-3])], [1, 1], name="bad"
    )
    source = make_source(net.output("flat", cancelled).output("y", net.dense(x, 64)).build())
    with pytest.raises(RuntimeError):
        Session(Variant(source, precision="int8").path, SIGNATURE)
    mixed = Variant(source, precision="int8", search=True, all_integer=True)  # or dynamic range would serve
    assert "bad" in mixed.artifact.float_layers
    assert mixed.accuracy().status == "passed"
