"""A file that fails the gate says under which limits it would pass, and that must be true."""

import numpy as np
import pytest

from litepick.accuracy.metric import with_metric
from litepick.config.accuracy import AccuracySettings
from litepick.records.accuracy import Accuracy
from litepick.tflite.session import Session
from tests.support.entry_points import gate_of
from tests.support.graphs import SIGNATURE
from tests.support.nets import Layers
from tests.support.sources import source_folder


class Noisy:
    def __init__(self, source, noise):
        self._session, self._noise, self._random = Session(source.model, SIGNATURE), noise, np.random.default_rng(0)

    def run(self, row, keep_state=False):
        return {name: y + self._noise * self._random.normal(size=y.shape) for name, y in self._session.run(row).items()}


def verdict_on(source, noise, **limits):
    return gate_of(source, AccuracySettings(**limits)).judge_model(Noisy(source, noise))


def a_source(folder, role, units):
    net = Layers()
    return source_folder(
        folder / "source", net.output("y", net.linear(net.input("x", [1, 32]), units)).build(), role=role
    )


@pytest.mark.parametrize(("role", "units"), [("embedding", 64), ("classes", 5), ("regression", 3)])
def test_every_broken_limit_is_named_and_each_is_needed(tmp_path, role, units):
    source = a_source(tmp_path, role, units)
    looser = verdict_on(source, 0.6).passes_with
    assert len(looser) > 1 and verdict_on(source, 0.6, **looser).status == "passed"
    for setting, value in looser.items():
        stricter = 0.9 * value if setting.startswith("max_") else 1 - 0.9 * (1 - value)
        assert verdict_on(source, 0.6, **looser | {setting: stricter}).status == "failed", setting


def test_no_limit_admits_outputs_that_are_not_finite_and_a_right_file_needs_none(tmp_path):
    source = a_source(tmp_path, "embedding", 64)
    assert (verdict := verdict_on(source, np.nan)).status == "failed" and not verdict.passes_with
    assert not verdict_on(source, 0).passes_with


def test_the_users_metric_names_the_share_that_it_keeps():
    verdict = with_metric(Accuracy(status="passed", detail=""), 0.7215, 0.8, AccuracySettings(metric="score.py:f"))
    assert verdict.passes_with == {"min_relative_score": 0.901}
