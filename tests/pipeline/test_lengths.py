"""A text model with several lengths, from `litepick run` to the loader's answer."""

import numpy as np
import pytest

from litepick.project.init import init_project
from litepick.tflite.session import Session
from tests.support.graphs import SIGNATURE
from tests.support.projects import Project
from tests.support.python_loader import HERE, loader
from tests.support.text_nets import token_arrays, token_rows, transformer

pytestmark = pytest.mark.slow


def test_the_bundle_describes_each_length_and_its_loader_gives_the_sources_answers(tmp_path):
    model = transformer(width=64).write(tmp_path / "encoder.tflite")
    np.savez(tmp_path / "samples.npz", **token_arrays([3, 5, 7, 12, 30] * 20))
    init_project(tmp_path / "project", str(model), str(tmp_path / "samples.npz"), None)
    project = Project(tmp_path / "project")
    settings = ["model.lengths=[8,16,32]", "variants=[dynamic]", "coreml=[]", "targets=[]", f"platforms=[ios,{HERE}]"]
    sentence = "The .tflite files run at 8, 16 and 32 tokens, and a typical sample at 8."
    assert sentence in project.run("litepick", "run", *settings).output
    assert sentence in (project.folder / "dist/report.html").read_text()
    project.run("litepick", "verify", "dist")

    with loader.LitepickModel(project.folder / "dist" / HERE, state=tmp_path / "state") as loaded:
        assert loaded.manifest["schema_version"] == 1
        shorter = loaded.manifest["artifacts"]["dynamic"]["entry_points"].values()
        assert [(entry["inputs"][0]["shape"], bool(entry["self_check"])) for entry in shorter] == [
            ([1, 8], True),
            ([1, 16], True),
        ]
        for row in token_rows([1, 8, 9, 16, 17, 32], seed=1):
            expected = Session(model, SIGNATURE).run(row)["embedding"]
            assert np.linalg.norm(loaded.run(row)["embedding"] - expected) < 0.03 * np.linalg.norm(expected)
