"""The command line. Each command does its own imports, so that `--help` and `inspect` start quickly."""

import errno
import json
import sys
from pathlib import Path

import click

from litepick import __version__
from litepick.core import layout
from litepick.core.errors import LitepickError
from litepick.records.names import Platform

_PATH = click.Path(path_type=Path)
_SHARE = click.FloatRange(min=0)


def main() -> None:
    try:
        commands(prog_name="litepick")
    except (LitepickError, OSError) as error:
        from litepick.core.terminal import tell

        tell(f"Error: {_explain(error)}")
        sys.exit(1)


def _explain(error: LitepickError | OSError) -> str:
    if isinstance(error, LitepickError):
        return str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some space (`dvc gc -w` drops old builds), then run again."
    return f"{error.filename}: {error.strerror}." if error.filename else str(error)


class _Command(click.Command):
    """Refuses an option that takes one value and is given twice. Click would silently keep the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        options = [option for option in given if isinstance(option, click.Option)]
        options = [option for option in options if not (option.multiple or option.is_bool_flag)]
        for option in options:
            spellings = [other.opts[-1] for other in options if other.name == option.name]
            if len(spellings) > 1:
                advice = " Each model needs a project of its own." if spellings[0] == "--model" else ""
                raise click.UsageError(f"Give {' or '.join(dict.fromkeys(spellings))} only once.{advice}", ctx)
        return super().parse_args(ctx, args)


class _Group(click.Group):
    command_class = _Command


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="litepick")
def commands() -> None:
    """Choose the TFLite file, delegate and fallback chain to ship, with evidence."""


@commands.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@click.option(
    "--model",
    metavar="FILE",
    help=".keras, .h5, SavedModel, .pt2, .onnx, .tflite, hf:NAME, a folder of transformers or timm, or an MLflow URI.",
)
@click.option(
    "--samples",
    metavar="FILE",
    help=".npz, .npy, CSV, texts in a .txt, a folder of images or sounds, or file.py:function.",
)
@click.option("--ci", type=click.Choice(["github"], case_sensitive=False), help="Also write a CI workflow.")
def init(folder: Path, model: str | None, samples: str | None, ci: str | None) -> None:
    """Make DIR a working project. No existing file is overwritten.

    A new project needs --model. In an existing project, use --ci to add a CI workflow.
    """
    from litepick.project.init import init_project

    click.echo("\n".join(init_project(folder, model, samples, ci)))


@commands.command()
@click.argument("overrides", metavar="[OVERRIDE]...", nargs=-1)
@click.option("-v", "--verbose", is_flag=True, help="Show all of DVC's output.")
def run(overrides: tuple[str, ...], verbose: bool) -> None:
    """Run the pipeline, measuring on several devices at once.

    Overrides, such as policy=sufficient or policy.budget_ms=16, are recorded in params.yaml.
    """
    from litepick.project.run import run_pipeline

    sys.exit(0 if run_pipeline(overrides, verbose=verbose) else 1)


@commands.command()
@click.argument("model", metavar="FILE.tflite", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--api-level", type=click.IntRange(min=1), help="The Android API level to predict for.")
@click.option("--signature", metavar="KEY", help="The signature to inspect. Default: the first subgraph.")
@click.option("--runtime", metavar="NAME", help="The Android app's runtime, such as 'LiteRT 2.3'. Default: LiteRT 1.4.")
def inspect(model: Path, as_json: bool, api_level: int | None, signature: str | None, runtime: str | None) -> None:
    """Predict how much of a model each delegate will run."""
    from litepick.backends import inspection
    from litepick.variants.rewrite.preview import preview

    result = inspection.inspect(model, api_level=api_level, signature=signature, runtime=runtime, mend=preview)
    click.echo(json.dumps(result.as_json(), indent=2) if as_json else result.as_text())


@commands.command()
@click.argument("model", metavar="IN.tflite", type=_PATH)
@click.option("-o", "--output", required=True, metavar="OUT.tflite", type=_PATH, help="The file to write.")
@click.option(
    "--for",
    "delegates",
    metavar="DELEGATE",
    multiple=True,
    help="A delegate to rewrite for. Give several in order of priority. Default: all.",
)
@click.option("--runtime", metavar="NAME", help="The app's oldest runtime, such as 'LiteRT 1.4' or 'LiteRT 2.3'.")
@click.option("--allow-slower-cpu", is_flag=True, help="Also make rewrites that slow XNNPACK by more than 10%.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def rewrite(
    model: Path, output: Path, delegates: tuple[str, ...], runtime: str | None, allow_slower_cpu: bool, as_json: bool
) -> None:
    """Rewrite a model so that a delegate runs more of it, with the same answers."""
    from litepick.variants.rewrite.command import rewrite_file

    outcome = rewrite_file(model, output, delegates, runtime, spare_cpu=not allow_slower_cpu)
    click.echo(json.dumps(outcome.as_json(), indent=2) if as_json else outcome.as_text())


@commands.command()
@click.argument("platform", type=click.Choice(["android", "ios"], case_sensitive=False))
@click.argument("folder", metavar="DIR", type=_PATH)
@click.option("--test-only", is_flag=True, help="Add just the test to DIR, the folder of your own app's tests.")
@click.option("--module", metavar="NAME", help="Your iOS app's Swift module. Default: DIR's name without 'Tests'.")
@click.option("--device", metavar="ID", help="The iPhone's UDID, or the Android phone's serial.")
@click.option("--team", metavar="ID", help="The Apple team that signs the app.")
def app(
    platform: Platform, folder: Path, test_only: bool, module: str | None, device: str | None, team: str | None
) -> None:
    """Write a sample app to DIR, and add a target that measures in that app."""
    from litepick.project.app import write_app

    click.echo("\n".join(write_app(platform, folder, test_only=test_only, module=module, device=device, team=team)))


@commands.command()
def devices() -> None:
    """List the targets that can be reached, and what is missing."""
    from litepick.core.redact import redact
    from litepick.project.devices import with_every_target
    from litepick.targets.survey import describe_targets

    settings = with_every_target()
    compiled_model = settings.runtime.android if settings.runtime.compiled_model else None
    click.echo(redact(describe_targets(settings.target, compiled_model)))


@commands.command()
@click.argument("manifest", type=_PATH, default=layout.DIST / layout.MANIFEST_NAME)
def verify(manifest: Path) -> None:
    """Check a manifest's schema and every file's hash."""
    from litepick.bundle import verify as checks

    checked = checks.verify(manifest)
    click.echo(f"{manifest} is valid, and these match their hashes: {', '.join(checked.artifacts)}.")


@commands.command()
@click.argument("manifests", metavar="[OLD NEW]", nargs=-1, type=_PATH)
@click.option("--markdown", "form", flag_value="markdown", help="Print Markdown, for a pull request.")
@click.option("--json", "form", flag_value="json", help="Print JSON.")
@click.option("--max-slowdown", type=_SHARE, help="The share by which latency may grow.")
@click.option("--max-accuracy-drop", type=_SHARE, help="How far accuracy may fall; 0.01 is one point.")
@click.option("--max-coverage-drop", type=_SHARE, help="How far coverage may fall.")
@click.option("--max-growth", type=_SHARE, help="The share by which the files may grow.")
def diff(manifests: tuple[Path, ...], form: str | None, **thresholds: float | None) -> None:
    """Compare two manifests; exit 1 on a regression.

    By default it compares baseline.json with dist/manifest.json.
    """
    from litepick.bundle.verify import read_manifest
    from litepick.diff.manifests import compare
    from litepick.project.baseline import default_pair

    if len(manifests) not in (0, 2):
        raise click.UsageError("Give two manifests, or none.")
    old, new = manifests or default_pair()
    given = {name: value for name, value in thresholds.items() if value is not None}
    comparison = compare(read_manifest(old), read_manifest(new), **given)
    if form == "json":
        click.echo(json.dumps(comparison.as_json(), indent=2))
    else:
        click.echo(comparison.as_markdown() if form == "markdown" else comparison.as_text())
    sys.exit(1 if comparison.regressed else 0)


@commands.command()
def accept() -> None:
    """Make the new manifest the baseline."""
    from litepick.project.baseline import accept_manifest

    accept_manifest()
    click.echo(f"Wrote {layout.BASELINE}. Commit it with the change that it approves.")


@commands.group(name="ci")
def fleet() -> None:
    """Run one of the CI jobs, which share results through a DVC remote."""


@fleet.command(name="targets")
def list_targets() -> None:
    """Print the targets as a JSON list, for a job matrix."""
    from litepick.project.fleet import target_keys

    click.echo(json.dumps(target_keys()))


@fleet.command()
def convert() -> None:
    """Convert and check the model, and push the results."""
    from litepick.project.fleet import convert_job

    sys.exit(0 if convert_job() else 1)


@fleet.command()
@click.argument("target")
def measure(target: str) -> None:
    """Measure on one target, and push the result."""
    from litepick.project.fleet import measure_job

    sys.exit(0 if measure_job(target) else 1)


@fleet.command()
def decide() -> None:
    """Gather the results, choose, and write dist/."""
    from litepick.project.fleet import decide_job

    sys.exit(0 if decide_job() else 1)


@commands.command(hidden=True)
@click.argument(
    "name",
    type=click.Choice(
        ["configure", "convert", "quantize", "coreml", "check", "measure", "select", "bundle", "track", "publish"]
    ),
)
@click.argument("item", nargs=-1)
def stage(name: str, item: tuple[str, ...]) -> None:
    """Run one stage. dvc.yaml calls this."""
    from litepick.dvc_support.entry import run_stage

    run_stage(name, *item)
