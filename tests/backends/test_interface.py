"""Checks that a delegate needs only its package and its settings, and that other code learns about it from those."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from litepick import backends
from litepick.backends import all_backends, delegates_on
from litepick.config.delegate import Accelerator, Choices, DelegateSettings
from litepick.measure.candidates import list_candidates
from litepick.targets.bench import CandidateFailed
from litepick.targets.benchmark_model.flags import as_words, delegate_flags
from litepick.targets.benchmark_model.log import Log
from litepick.targets.benchmark_model.verdict import proven_round
from tests.support import results
from tests.support.benchmark_logs import delegation, log_of
from tests.support.measuring import entry, index_of
from tests.support.results import a_check, a_manifest, a_phone, a_result, timed

PACKAGE = Path(backends.__file__).parents[1]

DSP_MODULE = """
from litepick.backends.backend import Backend

class Dsp(Backend):
    title = "the DSP"
    rank = 45
    platforms = ("android",)
    tool_name = "DSP"

    def requires(self, platform, options, artifact, api_levels=()):
        return {"min_api": 30}

    def tool_flags(self, options):
        return {"use_dsp": True, "dsp_boost": options["boost"]}

BACKEND = Dsp()
"""


class DspSettings(Accelerator):
    boost: Choices[bool] = [False, True]


class WithDsp(DelegateSettings):
    dsp: DspSettings = DspSettings()


@pytest.fixture
def dsp(tmp_path, monkeypatch):
    (tmp_path / "dsp").mkdir()
    (tmp_path / "dsp/__init__.py").write_text(DSP_MODULE)
    monkeypatch.setattr(backends, "__path__", [*backends.__path__, str(tmp_path)])
    monkeypatch.setattr(results, "DelegateSettings", WithDsp)
    all_backends.cache_clear()
    delegates_on.cache_clear()
    yield
    all_backends.cache_clear()
    delegates_on.cache_clear()
    del sys.modules["litepick.backends.dsp"]


def test_a_made_up_delegate_is_measured_and_leads_a_chain(dsp):
    phone = a_phone(delegates=list(delegates_on("android")))
    dsp_candidates = [
        candidate
        for candidate in list_candidates(index_of([entry("fp32")]), phone, WithDsp())
        if candidate.delegate == "dsp"
    ]
    assert len(dsp_candidates) == 2
    assert "--dsp_boost=true" in as_words(delegate_flags("dsp", dsp_candidates[1].options))
    with pytest.raises(CandidateFailed, match="unproven"):
        proven_round(Log(log_of(*delegation("XNNPACK", 3, 3))), "dsp")

    check = a_check()
    measurements = [
        timed("fp32", "dsp", 2.0, share=1, boost=True),
        timed("fp32", "xnnpack", 9.0),
        timed("fp32", "cpu", 30.0),
    ]
    plan = a_manifest(check, [a_result("pixel", check, phone, measurements)]).platforms["android"]
    assert [step.delegate for step in plan.chain] == ["dsp", "xnnpack", "cpu"]
    assert (plan.chain[0].options, plan.chain[0].requires) == ({"threads": 2, "boost": True}, {"min_api": 30})
    assert "fp32 on the DSP" in plan.why


def test_each_backend_has_its_settings_and_a_rank_of_its_own():
    assert all_backends().keys() == DelegateSettings.model_fields.keys()
    assert len({backend.rank for backend in all_backends().values()}) == len(all_backends())


def named_delegates(source):
    """Returns the delegates that the source code names, as a value, an import or a field of the settings.

    `coreml` is also a stage and `GPU` is also a label, so as values those two count only in a comparison.
    """
    names = set(all_backends()) | {backend.tool_name for backend in all_backends().values() if backend.tool_name}
    mentioned = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and node.value not in ("coreml", "GPU"):
            mentioned.add(node.value)
        elif isinstance(node, ast.Compare):
            mentioned |= {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith(("delegate", "delegates")):
            mentioned.add(node.attr)
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("litepick.backends."):
            mentioned.add(node.module.split(".")[2])
        elif isinstance(node, ast.ClassDef) and node.name == "DelegateSettings":
            mentioned |= names
    return mentioned & names


def test_few_files_outside_backends_name_a_delegate():
    files = {file.relative_to(PACKAGE).as_posix(): file for file in PACKAGE.rglob("*.py")}
    del files["sources/pytorch/archive.py"], files["sources/hub/child/heads.py"]  # their "cpu" is PyTorch's device
    naming = {
        name
        for name, file in files.items()
        if not name.startswith(("backends/", "bundle/loaders/")) and named_delegates(file.read_text())
    }
    assert "config/delegate.py" in naming
    assert len(naming) <= 5 and not any(name.startswith("select/") for name in naming), sorted(naming)


def test_asking_a_backend_loads_no_rules_and_no_library():
    script = "import sys, litepick.backends as b; b.all_backends(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "litepick.backends.gpu" in loaded
    assert not [name for name in loaded if name.endswith(".rules") or name in ("pydantic", "numpy", "litepick.tflite")]
