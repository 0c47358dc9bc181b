import json
import subprocess
import sys

import pytest

from litepick.backends.fixes import MAX_ESTIMATES
from litepick.backends.inspection import inspect
from litepick.core.errors import ConfigError
from tests.support.graphs import Net, build_model, classifier


@pytest.fixture
def interrupted(tmp_path):
    """Two CEILs cut the GPU's work in three, and a ROUND ends the model."""
    net = Net()
    x = net.input("x", [1, 4])
    for block in range(3):
        x = net.dense(net.dense(net.dense(x, 4), 4), 4)
        x = net.op("CEIL" if block < 2 else "ROUND", [x], name=f"block{block}/last")
    return net.output("y", x).write(tmp_path / "model.tflite")


def test_json(interrupted):
    result = json.loads(json.dumps(inspect(interrupted).as_json()))
    assert list(result["delegates"]) == ["xnnpack", "gpu", "nnapi", "coreml", "metal"]
    gpu = result["delegates"]["gpu"]
    assert [gpu[key] for key in ("evidence", "delegated", "total", "partitions")] == ["predicted", 3, 12, 1]
    assert gpu["compute_share"] == pytest.approx(48 / 156)
    assert gpu["left_on_cpu"][0] == {"node": 3, "op": "CEIL", "reason": "unsupported op", "layer": "block0/last"}
    assert result["delegates"]["nnapi"]["upper_bound"]
    assert result["delegates"]["nnapi"]["rules"] == "LiteRT 1.4, API level 34"


def test_fixes_are_ranked_by_gain(interrupted):
    first, second = inspect(interrupted).as_json()["delegates"]["gpu"]["fixes"]
    assert (first["nodes"], first["after"]["nodes"]) == ([3, 7], pytest.approx(11 / 12))
    assert (second["nodes"], second["with_earlier"]) == ([11], {"nodes": 1, "compute": 1})


def test_text(interrupted):
    text = inspect(interrupted, api_level=29).as_text()
    assert "GPU 3 of 12 25% 31% 1 LiteRT 1.4" in " ".join(text.split())
    assert "API level 29; upper bound" in text
    assert "node 7: block1/last" in text
    assert "Replacing these 2 nodes lifts GPU from 25% to 92% (compute: 31% to 97%)." in text
    assert "6 other nodes: supported, but outside the largest partition." in text
    assert "Metal leaves 9 nodes on the CPU, just as GPU does" in text


def test_all_that_an_open_batch_causes_is_one_fix(tmp_path):
    net = Net()
    x = net.input("x", [-1, 2, 2])
    bounds = [net.constant([value]) for value in (0, 1, 1)]
    batch = net.op("STRIDED_SLICE", [net.op("SHAPE", [x], [3], "int32"), *bounds], [], shrink_axis_mask=1)
    shape = net.op("PACK", [batch, net.constant(4)], [2], values_count=2)
    net.output("y", net.dense(net.op("RESHAPE", [x, shape], [-1, 4]), 3))
    result = inspect(net.write(tmp_path / "open.tflite")).as_json()["delegates"]
    for delegate, share in (("gpu", 0), ("xnnpack", 0.2)):
        (fix,) = result[delegate]["fixes"]
        assert (fix["nodes"], fix["before"]["nodes"], fix["after"]["nodes"]) == ([0, 1, 2, 3], share, 1)
        assert "every input dimension fixed" in fix["remedy"]


def test_only_so_many_causes_are_estimated(tmp_path):
    net = Net()
    x = net.input("x", [1, 4])
    for number in range(MAX_ESTIMATES + 4):
        x = net.op(f"Custom{number}", [x])
    result = inspect(net.write(tmp_path / "many.tflite"))
    assert [fix.after is None for fix in result.delegates["gpu"].fixes] == [False] * MAX_ESTIMATES + [True] * 4
    assert "--json lists them all" in result.as_text()


def test_signatures(tmp_path):
    other = Net("other")
    other.output("y", other.op("RELU", [other.input("x", [1])]))
    path = tmp_path / "two.tflite"
    path.write_bytes(build_model([classifier(), other]))
    assert "Signature: serving_default. Use --signature for other." in inspect(path).as_text()
    assert inspect(path, signature="other").delegates["gpu"].coverage.total == 1


def test_names_in_the_file_cannot_drive_the_terminal(tmp_path):
    net = Net()
    net.op("My\x1b[2JOp", [net.input("x", [1])], name="layer\x1b[31m\n")
    text = inspect(net.write(tmp_path / "model.tflite")).as_text()
    assert "\x1b" not in text and "layer?[31m?" in text


def test_a_number_that_is_no_api_level(interrupted):
    with pytest.raises(ConfigError, match="340 is not an Android API level"):
        inspect(interrupted, api_level=340)


def test_the_command_imports_no_heavy_library(interrupted):
    program = "from litepick.cli import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", program, "inspect", str(interrupted), "--json"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "litepick.tflite.graph" in imported
    assert not imported & {"tensorflow", "numpy", "pydantic", "ai_edge_litert", "flatbuffers", "rich"}
    assert json.loads(run.stdout)["delegates"]["xnnpack"]["delegated"] == 12
