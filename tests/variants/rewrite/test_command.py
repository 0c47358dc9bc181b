"""`litepick rewrite`."""

import json
import subprocess
import sys

import pytest

from litepick.core.errors import LitepickError, ModelError
from litepick.records.rewrite import AppliedRule
from litepick.tflite.reader import read_graph
from litepick.variants.rewrite import command
from litepick.variants.rewrite.command import rewrite_file
from litepick.variants.rewrite.model import Rewritten
from tests.support.graphs import classifier
from tests.support.nets import Layers
from tests.support.networks import shuffle_net


def litepick(*arguments):
    return subprocess.run([sys.executable, "-m", "litepick", *map(str, arguments)], capture_output=True, text=True)


def test_it_writes_a_file_that_the_delegate_takes_and_says_what_it_did(tmp_path):
    source, output = shuffle_net().write(tmp_path / "in.tflite"), tmp_path / "new folder" / "out.tflite"
    result = litepick("rewrite", source, "-o", output, "--for", "GPU", "--json")
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert found["changed"] and "merge_transposed_axes" in [one["rule"] for one in found["rewrites"]]
    assert [found["delegates"]["gpu"][when]["delegated"] for when in ("before", "after")] == [2, 6]
    assert list(output.parent.iterdir()) == [output]
    assert "2 of 6 nodes" in rewrite_file(source, output).as_text()


def test_it_says_when_sparing_the_cpu_holds_a_delegate_back(tmp_path):
    net = Layers()
    net.output("y", net.op("TANH", [net.op("LEAKY_RELU", [net.input("x", [1, 64, 64, 16])], alpha=0.2)]))
    arguments = net.write(tmp_path / "in.tflite"), tmp_path / "out.tflite", ["coreml"]
    assert "With --allow-slower-cpu, Core ML would take 5 of 5 nodes" in rewrite_file(*arguments).as_text()
    assert "slope_with_rectifiers: it matches, but" in rewrite_file(*arguments).as_text()
    allowed = rewrite_file(*arguments, spare_cpu=False)
    assert (allowed.coverage["coreml"][1].share, allowed.warnings) == (1, [])


def test_with_nothing_to_do_the_output_is_a_copy(tmp_path):
    source = classifier().write(tmp_path / "in.tflite")
    outcome = rewrite_file(source, tmp_path / "out.tflite")
    assert "is a copy" in outcome.as_text() and not outcome.as_json()["changed"]
    assert outcome.output.read_bytes() == source.read_bytes()


def test_a_model_that_cannot_run_here_is_not_rewritten_unchecked(tmp_path):
    net = shuffle_net()
    source = net.output("y", net.op("Unheard", [net.outputs["y"]])).write(tmp_path / "in.tflite")
    outcome = rewrite_file(source, tmp_path / "out.tflite", ["gpu"])
    assert not outcome.applied and "Unheard" in outcome.warnings[0]
    assert outcome.output.read_bytes() == source.read_bytes()


def test_a_result_with_other_answers_is_not_written(tmp_path, monkeypatch):
    source, output = classifier().write(tmp_path / "in.tflite"), tmp_path / "out.tflite"
    wrong = Rewritten(read_graph(classifier(seed=1).build()), (AppliedRule("faulty", 1),))
    monkeypatch.setattr(command, "rewrite_model", lambda *_, **__: wrong)
    output.write_bytes(b"earlier")
    with pytest.raises(ModelError, match="changed its answers"):
        rewrite_file(source, output)
    assert output.read_bytes() == b"earlier" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (b"", {}, "is empty"),
        (b"weights: 3\n", {}, "a text file"),
        (shuffle_net().build()[:600], {}, "cut off"),
        (None, {"delegates": ["gpuu"]}, "Did you mean 'gpu'"),
        (None, {"runtime": "newest"}, "is not a runtime"),
        (None, {"output": "in.tflite"}, "the model itself"),
        (None, {"output": "."}, "a folder"),
    ],
    ids=range(7),
)
def test_bad_input_gets_a_clear_error_and_no_output(tmp_path, content, settings, message):
    source = tmp_path / "in.tflite"
    source.write_bytes(content := shuffle_net().build() if content is None else content)
    with pytest.raises(LitepickError, match=message):
        rewrite_file(source, **{**settings, "output": tmp_path / settings.get("output", "out.tflite")})
    assert list(tmp_path.iterdir()) == [source] and source.read_bytes() == content


def test_it_says_why_no_rule_cured_a_refused_node(tmp_path):
    net = Layers()
    x = net.op("CEIL", [net.input("x", [1, 4, 4, 4])], name="round")
    source = net.output("y", net.binary("POW", net.op("EXP", [x]), 1.5, name="power")).write(tmp_path / "in.tflite")
    outcome = rewrite_file(source, tmp_path / "out.tflite", ["coreml"])
    uncured = {node["op"]: node for node in outcome.as_json()["delegates"]["coreml"]["uncured"]}
    assert (uncured["POW"]["node"], uncured["POW"]["refusal"]) == (2, "unsupported op")
    assert uncured["POW"]["rules"]["power_by_multiplying"] == "the exponent is not -0.5, 0.5, 2, 3 or 4"
    assert "Core ML still refuses:\n  CEIL at round: unsupported op\n    to_rank_4: it has four" in outcome.as_text()
    assert "still refuses" not in rewrite_file(source, tmp_path / "out.tflite").as_text()
