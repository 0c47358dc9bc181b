"""`litepick init` sets up a project folder."""

import contextlib
import shlex
from pathlib import Path

from omegaconf import OmegaConf

from litepick.config.model import is_remote
from litepick.config.yamlfile import read_yaml
from litepick.core import git, layout
from litepick.core.errors import ConfigError
from litepick.core.files import files_under, read_text
from litepick.dvc_support.command import dvc
from litepick.dvc_support.records import STAGE_COMMAND
from litepick.project.first_look import hub_plan, what_is_missing
from litepick.project.github import github_files, next_steps
from litepick.project.inputs import Inputs, is_same_input
from litepick.project.params_file import with_values
from litepick.project.template import DVC_FILES, IGNORED, TEMPLATE
from litepick.samples.sound_folder import holds_sound
from litepick.sources import hub, onnx, pytorch
from litepick.sources.hub.repository import HubName, pin


def init_project(given: Path, model: str | None, samples: str | None, ci: str | None) -> list[str]:
    """Checks everything before it writes anything. Returns the lines to show the user."""
    folder = given.resolve()
    repository = git.repository_around(folder)
    files = {name: (TEMPLATE / name).read_text(encoding="utf-8") for name in _template_names()}
    _refuse_clashes(folder, [*files, str(layout.BUILD), str(layout.DIST)])

    notes, missing, inputs = [], [], Inputs(folder, repository)
    if (folder / layout.PARAMS).exists():
        model, samples = _require_same_inputs(given, model, samples)
        notes.append(f"Kept {given / layout.PARAMS} as it is.")
    elif model is None:
        raise ConfigError(f"{given} is not a project yet, and a new one needs a model. Give --model FILE.")
    else:
        model = pin(model) if hub.is_hub_name(model) else model
        missing = what_is_missing(model, samples)
        chosen = {
            "model.path": model if is_remote(model) else inputs.place_model(model),
            "model.samples": inputs.place_samples(samples) if samples else None,
        }
        files[str(layout.PARAMS)] = with_values(files[str(layout.PARAMS)], chosen)
    if ci:
        extras, libraries = _extras_and_libraries(model)
        if samples and Path(samples).is_dir() and holds_sound(Path(samples)):
            extras, libraries = [*extras, "sound"], [*libraries, "soundfile"]
        files |= github_files(folder, repository or folder, extras, libraries)
        notes.append(next_steps(extras))
    if not _has_dvc(folder, repository):
        files |= DVC_FILES
    files[".gitignore"] = "\n".join(IGNORED) + "\n"
    inputs.copy()
    for name, text in files.items():
        _write_if_absent(folder / name, text)
    if repository is None:
        git.create_repository(folder)
    if not_ignored := [line for line in IGNORED if line not in read_text(folder / ".gitignore").split()]:
        notes.append(f"Add these lines to {given / '.gitignore'}: {' '.join(not_ignored)}")
    if inputs.private:
        notes.append(_share_samples(folder, inputs.private, for_ci=bool(ci)))
    run = shlex.join(["litepick", "run", *(need.override for need in missing if need.override)])
    state = "is ready. Next:"
    if any(need.stops_the_run for need in missing):
        state = "is set up, but cannot run until you have supplied what is missing. Then:"
    return [*notes, *(need.note for need in missing), f"{given} {state} cd {shlex.quote(str(given))} && {run}"]


def _extras_and_libraries(model: str) -> tuple[list[str], list[str]]:
    """Returns the extras of litepick that the model needs, and the libraries whose versions all CI jobs must share."""
    if plan := hub_plan(model):
        # Both extras install transformers, so its version is in the fingerprint even of a model of timm.
        return [plan.extra], [*pytorch.LIBRARIES, "transformers", *plan.libraries]
    if hub.is_hub_name(model) or onnx.recognizes(Path(model)):
        return ["onnx"], ["onnx", "onnxruntime"]
    return (["torch"], [*pytorch.LIBRARIES]) if pytorch.recognizes(Path(model)) else ([], [])


def _share_samples(folder: Path, samples: Path, *, for_ci: bool) -> str:
    """Returns a note on how to share the samples. With `for_ci` it also runs `dvc add`, since CI gets them from DVC."""
    name = str(samples.relative_to(folder))
    copied = f"The samples were copied to {name}, which git ignores."
    if for_ci:
        with contextlib.chdir(folder):
            if dvc("add", "--quiet", "--", name):
                return f"{copied} They are under DVC: for CI and other clones, run `dvc push` and commit {name}.dvc."
    return (
        f"{copied} For CI and other clones to have them, run `dvc add {shlex.quote(name)}` and `dvc push` in the "
        f"project, and commit {name}.dvc."
    )


def _require_same_inputs(project: Path, model: str | None, samples: str | None) -> tuple[str, str | None]:
    """Returns the project's model and samples. Raises if the given model or samples differ from the project's."""
    chosen = OmegaConf.to_container(read_yaml(project / layout.PARAMS))
    configured = (chosen.get("model") if isinstance(chosen, dict) else None) or {}
    own_model = str(configured.get("path", ""))
    if model and hub.is_hub_name(model) and hub.is_hub_name(own_model):
        # `init` added the commit itself, so the name that was first typed still means the project's model.
        is_same = "@" not in model and HubName.parse(model).repository == HubName.parse(own_model).repository
        model = own_model if is_same else model
    for option, key, value in (("--model", "path", model), ("--samples", "samples", samples)):
        if value is not None and not is_same_input(value, configured.get(key), project):
            raise ConfigError(
                f"{project} is a project with model.{key}: {configured.get(key) or 'null'}, which `init` does not "
                f"change. Leave out {option} {value}, or name a new folder. To use it in this project, run "
                f"`litepick run model.{key}=FILE` there."
            )
    own_samples = str(project / str(configured["samples"])) if configured.get("samples") else None
    return own_model if is_remote(own_model) else str(project / own_model), own_samples


def _template_names() -> list[str]:
    conf = (f"{layout.CONF}/{name}" for name in files_under(TEMPLATE / layout.CONF))
    return ["dvc.yaml", str(layout.PARAMS), *conf]


def _refuse_clashes(folder: Path, names: list[str]) -> None:
    if folder.is_file():
        raise ConfigError(f"{folder} is a file. Name a folder for the project.")
    pipeline = folder / "dvc.yaml"
    if pipeline.is_file() and STAGE_COMMAND in read_text(pipeline):
        return
    if taken := [name for name in names if (folder / name).exists()]:
        raise ConfigError(
            f"{folder} has its own {', '.join(taken[:3])}, which litepick would need. "
            f"Give the project a folder of its own, such as {folder / 'litepick'}."
        )


def _has_dvc(folder: Path, repository: Path | None) -> bool:
    within = (parent for parent in (folder, *folder.parents) if parent.is_relative_to(repository or folder))
    return any((parent / ".dvc").is_dir() for parent in within)


def _write_if_absent(path: Path, text: str) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
