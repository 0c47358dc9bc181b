import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from click.testing import CliRunner

from litepick.cli import commands
from litepick.core.errors import LitepickError
from litepick.core.files import write_atomically
from litepick.project.github import github_files
from litepick.project.init import init_project
from tests.support.graphs import Net
from tests.support.projects import REPOSITORY, Project, tiny_model


def params_of(folder):
    return yaml.safe_load((folder / "params.yaml").read_text())


@pytest.fixture
def model(tmp_path):
    return tuple(map(str, tiny_model(tmp_path / "téléchargé", "my $(model): 'v2'")))


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "app").mkdir()
    app = Project(tmp_path / "app")
    app.run("git", "init", "-q")
    (app.folder / ".gitignore").write_text("*.apk\n")
    app.commit()
    return app


def test_a_new_folder_gets_the_repositorys_own_pipeline_and_a_copy_of_the_model(tmp_path, model):
    folder = tmp_path / "new project"
    init_project(folder, *model, None)
    assert Project(folder).contents("conf") == Project(REPOSITORY).contents("conf")
    assert params_of(folder)["model"] == {
        "path": "models/my $(model): 'v2'.tflite",
        "samples": "models/my $(model): 'v2'.npz",
    }
    assert all((folder / path).is_file() for path in params_of(folder)["model"].values())
    assert (folder / ".git").is_dir()
    assert Project(folder).run("dvc", "config", "core.analytics").output == "false\n"


def test_a_second_init_overwrites_nothing(tmp_path, model):
    project = Project(tmp_path / "p")
    init_project(project.folder, model[0], None, None)
    assert params_of(project.folder)["model"]["samples"] is None
    project.edit("conf/policy/fastest.yaml", "0.8", "0.7")
    before = project.contents(".")
    assert "Kept" in init_project(project.folder, model[0], None, None)[0]
    assert "Kept" in init_project(project.folder, None, None, None)[0]
    with pytest.raises(LitepickError, match=r"model\.samples: null.*Leave out --samples"):
        init_project(project.folder, *model, None)
    retrained, _ = tiny_model(tmp_path / "new", Path(model[0]).stem, seed=1)
    with pytest.raises(LitepickError, match=r"Leave out --model.*litepick run model\.path="):
        init_project(project.folder, str(retrained), None, "github")
    assert project.contents(".") == before


def test_inside_a_repository_only_new_files_appear(repository):
    model, _ = tiny_model(repository.folder / "training")
    repository.commit()
    for name in ("ml/first", "ml/second"):
        init_project(repository.folder / name, str(model), None, "github")
    assert repository.run("git", "status", "--short").output.split("\n") == ["?? .github/", "?? ml/", ""]
    assert params_of(repository.folder / "ml/first")["model"]["path"] == "../../training/tiny.tflite"
    assert not (repository.folder / "ml/first/.git").exists()
    workflow = yaml.safe_load((repository.folder / ".github/workflows/litepick-ml-second.yml").read_text())
    assert workflow["defaults"]["run"]["working-directory"] == "ml/second"


def test_the_workflow_uses_no_action_that_needs_node_20(tmp_path):
    first_on_node_24 = {"actions/checkout": 5, "astral-sh/setup-uv": 7, "actions/upload-artifact": 6}
    workflow = yaml.safe_load(github_files(tmp_path, tmp_path)[".github/workflows/litepick.yml"])
    steps = [step for job in workflow["jobs"].values() for step in job["steps"]]
    used = [step["uses"].split("@v") for step in steps if "uses" in step]
    assert {name for name, _ in used} == first_on_node_24.keys()
    assert [name for name, version in used if int(version) < first_on_node_24[name]] == []


def test_an_existing_dvc_repository_is_used_as_it_is(repository, model):
    (repository.folder / ".dvc").mkdir()
    init_project(repository.folder / "pick", *model, None)
    assert not (repository.folder / "pick/.dvc").exists()


def test_an_existing_gitignore_is_left_alone(repository, model):
    notes = init_project(repository.folder, *model, None)
    assert (repository.folder / ".gitignore").read_text() == "*.apk\n"
    assert "/dist/" in notes[0]


@pytest.mark.parametrize("name", ["dvc.yaml", "params.yaml", "dist", "build"])
def test_a_folder_that_uses_litepicks_names_is_refused_untouched(repository, model, name):
    (repository.folder / name).write_text("theirs")
    before = repository.contents(".")
    with pytest.raises(LitepickError, match=f"its own {name}"):
        init_project(repository.folder, *model, None)
    assert repository.contents(".") == before


@pytest.mark.parametrize("missing", [0, 1])
def test_a_missing_file_makes_no_folder(tmp_path, model, missing):
    shutil.move(model[missing], tmp_path / "gone")
    with pytest.raises(LitepickError, match="does not exist"):
        init_project(tmp_path / "p", *model, None)
    assert not (tmp_path / "p").exists()


def test_a_sample_function_is_copied_with_its_name(tmp_path, model):
    (tmp_path / "feed.py").write_text("import helpers.scale\ndef rows(): ...")
    (tmp_path / "helpers").mkdir()
    for name in ("scale", "unused"):
        (tmp_path / f"helpers/{name}.py").write_text("")
    init_project(tmp_path / "p", model[0], f"{tmp_path}/feed.py:rows", None)
    assert params_of(tmp_path / "p")["model"]["samples"] == "models/feed.py:rows"
    assert sorted(name for name in Project(tmp_path / "p").contents("models") if name.endswith(".py")) == [
        "feed.py",
        "helpers/scale.py",
    ]


def committable(project):
    project.run("git", "add", ".")
    return project.run("git", "ls-files", "-z", "models").output.split("\0")[:-1]


@pytest.mark.parametrize("name", ["rows.csv", "#1 [new] *!.csv", "ends in a space ", "photos/cat/a.png"])
def test_samples_from_outside_are_copied_to_where_git_ignores_them(tmp_path, repository, name):
    model, _ = tiny_model(tmp_path)
    write_atomically(tmp_path / "data" / name, "1,2,3,4\n")
    project = Project(repository.folder / "pick")
    write_atomically(project.folder / "models/.gitignore", "*.h5")
    lines = init_project(project.folder, str(model), str(tmp_path / "data" / name.partition("/")[0]), None)
    assert (project.folder / "models" / name).is_file()
    assert committable(project) == ["models/.gitignore", "models/tiny.tflite"]
    assert (project.folder / "models/.gitignore").read_text().startswith("*.h5\n")
    assert "git ignores. For CI and other clones to have them, run `dvc add" in lines[0]


def test_samples_inside_a_model_folder_are_ignored_too(tmp_path):
    write_atomically(tmp_path / "export/saved_model.pb", b"\x08\x01\x12\0")
    write_atomically(tmp_path / "export/rows.csv", "1,2\n")
    init_project(tmp_path / "p", str(tmp_path / "export"), str(tmp_path / "export/rows.csv"), None)
    assert params_of(tmp_path / "p")["model"]["samples"] == "models/export/rows.csv"
    assert committable(Project(tmp_path / "p")) == ["models/.gitignore", "models/export/saved_model.pb"]


def test_for_ci_the_samples_go_under_dvc(tmp_path):
    lines = init_project(tmp_path / "p", *map(str, tiny_model(tmp_path)), "github")
    assert committable(Project(tmp_path / "p")) == ["models/.gitignore", "models/tiny.npz.dvc", "models/tiny.tflite"]
    assert "run `dvc push` and commit models/tiny.npz.dvc" in lines[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\x08\x07\x12\x07pytorch", "ONNX"), (b"\x1c\0\0\0TFL3", "m.bin"), (b"\x89HDF\r\n\x1a\n", "cannot be read")],
)
def test_a_model_that_is_refused_makes_no_project(tmp_path, content, message):
    (tmp_path / "m.bin").write_bytes(content)
    with pytest.raises(LitepickError, match=message):
        init_project(tmp_path / "p", str(tmp_path / "m.bin"), None, None)
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ["init", "p", "--model", "a", "--model=b"],
        ["init", "p", "--samples", "a", "--model", "m", "--samples", "b"],
        ["rewrite", "m", "-o", "a", "--output", "b"],
        ["diff", "--json", "--markdown"],
    ],
)
def test_an_option_that_takes_one_value_is_refused_twice(arguments):
    result = CliRunner().invoke(commands, arguments)
    assert (result.exit_code, "only once" in result.output) == (2, True)


@pytest.mark.parametrize(("first_step", "asks"), [("conv", True), ("rescale", False), ("bytes", False)])
def test_a_pictures_range_is_asked_for_at_once_unless_the_model_states_it(tmp_path, first_step, asks):
    net = Net()
    x = net.input("x", [1, 8, 8, 3], "uint8" if first_step == "bytes" else "float32")
    if first_step == "rescale":
        x = net.op("MUL", [x, net.constant([1 / 255], "float32")])
    elif first_step == "bytes":
        x = net.op("CAST", [x], dtype="float32")
    model = net.output("y", net.conv(x, 4)).write(tmp_path / "m.tflite")
    (tmp_path / "photos").mkdir()
    *notes, last = init_project(tmp_path / "p", str(model), str(tmp_path / "photos"), None)
    assert (len(notes), last.endswith("litepick run 'samples.range=[BLACK,WHITE]'")) == (1 + asks, asks)
    assert ("is ready" in last) != asks


def test_missing_and_unfitting_samples_are_named_at_once(tmp_path, model):
    np.savez(tmp_path / "wide.npz", x=np.zeros((9, 5), "float32"))
    assert "is ready" in init_project(tmp_path / "a", *model, None)[-1]
    assert "no samples" in init_project(tmp_path / "b", model[0], None, None)[0]
    *_, problem, last = init_project(tmp_path / "c", model[0], str(tmp_path / "wide.npz"), None)
    assert "[1, 4]" in problem and "is ready" not in last


def test_an_onnx_model_is_copied_with_its_external_weights(tmp_path):
    weights = onnx.numpy_helper.from_array(np.ones(4, np.float32), "weights")
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Add", ["x", "weights"], ["y"])], "add", [x], [y], [weights])
    path = tmp_path / "add.onnx"
    onnx.save(onnx.helper.make_model(graph), path, save_as_external_data=True, location="add.data", size_threshold=0)
    lines = init_project(tmp_path / "p", str(path), None, "github")
    assert (tmp_path / "p/models/add.data").read_bytes() == weights.raw_data
    assert "model.python=" in lines[-1]
    assert (tmp_path / "p/litepick-requirements.txt").read_text().startswith("litepick[onnx] @")
    assert "'model.python=~/onnx2tf'" in lines[0]
    for job in yaml.safe_load((tmp_path / "p/.github/workflows/litepick.yml").read_text())["jobs"].values():
        assert job["steps"][3]["run"].endswith("--python ~/onnx2tf/bin/python onnx2tf==2.6.9\n")


def test_ci_pins_what_the_fingerprints_hold_and_can_read_a_projects_sound(tmp_path, model):
    write_atomically(tmp_path / "clips/yes/1.wav", b"RIFF")
    init_project(tmp_path / "p", model[0], str(tmp_path / "clips"), None)
    init_project(tmp_path / "p", None, None, "github")
    first, *others = (tmp_path / "p/litepick-requirements.txt").read_text().splitlines()
    assert first.startswith("litepick[sound] @")
    assert {"tokenizers", "tensorflow", "soundfile"} <= {line.partition("==")[0] for line in others if "==" in line}
    assert "onnx2tf" not in (tmp_path / "p/.github/workflows/litepick.yml").read_text()
