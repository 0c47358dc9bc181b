"""Fetches models from the Hugging Face hub: `hf:NAME` and `hf:NAME@REVISION`.

The files go to the hub client's own cache. litepick also keeps the list of each repository's files, so that it can
tell without the hub whether a file is missing from the cache or from the model.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self, TypeVar
from urllib.parse import quote

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError, ModelError
from litepick.core.files import cache_folder, write_atomically
from litepick.core.model_formats import HUB_SCHEME
from litepick.core.redact import redact
from litepick.core.terminal import say, warn
from litepick.core.wording import file_size
from litepick.core.worker import Worker, WorkerFailed
from litepick.sources.hub.contents import Contents
from litepick.sources.hub.onnx_files import DESCRIBING_FILES, onnx_files
from litepick.sources.hub.plan import Plan, plan_for

R = TypeVar("R")

_HUB_NAME = re.compile(r"(?P<name>(\w[\w.-]*/)?\w[\w.-]*)/?(@(?P<revision>[^\s@]+))?", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_DEFAULT_REVISION = "main"
_SECONDS_TO_ANSWER = 20  # for one request
_SECONDS_TO_LOOK = 120  # for the list of files and all the configs
_ENVIRONMENT = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


class HubName(NamedTuple):
    repository: str
    revision: str

    @classmethod
    def parse(cls, path: str) -> Self:
        match = _HUB_NAME.fullmatch(path.removeprefix(HUB_SCHEME).strip().lstrip("/"))
        if match is None:
            raise ConfigError(
                f"{redact(path)!r} is not the name of a model on the Hugging Face hub. Write it as hf:OWNER/NAME or "
                "hf:OWNER/NAME@REVISION, such as hf:timm/resnet18.a1_in1k."
            )
        return cls(match["name"], match["revision"] or _DEFAULT_REVISION)

    @property
    def label(self) -> str:
        return f"{HUB_SCHEME}{self.repository}"

    def __str__(self) -> str:
        return f"{self.label}@{self.revision}"


class _Listing(NamedTuple):
    commit: str
    sizes: dict[str, int]  # as in `Contents`
    is_from_hub: bool = False  # False for one that was read from a cache


class _Unreachable(ModelError):
    """The hub gave no answer about the model, so what is cached may be used."""


def pin(path: str) -> str:
    """Replaces a branch or a tag with the commit that it stands for now. A commit needs no connection."""
    name = HubName.parse(path)
    if not _COMMIT.fullmatch(name.revision):
        listing = _in_worker(name, _SECONDS_TO_LOOK, _listing)
        if not listing.is_from_hub:
            warn(f"The hub cannot be reached, so {name} is taken to be the cached commit {listing.commit}.")
        name = name._replace(revision=listing.commit)
    return str(name)


def look_at(path: str) -> Plan | None:
    """Returns the model's plan, or None if the repository has the model only in ONNX. No weights are downloaded."""
    return _in_worker(HubName.parse(path), _SECONDS_TO_LOOK, _look_at)


def download(settings: ModelSettings, folder: Path) -> Path:
    """Puts the files that the model needs in `folder`, and no others. Returns that folder, or the ONNX file in it."""
    return _in_worker(HubName.parse(settings.path), settings.timeout_s, _download, folder, settings)


def _in_worker(name: HubName, timeout_s: float, function: Callable[..., R], *arguments: object) -> R:
    try:
        with Worker(timeout_s, _ENVIRONMENT) as worker:
            return worker.call(function, name, *arguments)
    except WorkerFailed as failure:
        raise _unreachable(name, failure.detail) from failure


def _look_at(name: HubName) -> Plan | None:
    contents = _contents(name)
    return None if onnx_files(contents) else plan_for(contents)


def _download(name: HubName, folder: Path, settings: ModelSettings) -> Path:
    contents = _contents(name)
    files = in_onnx = onnx_files(contents)
    if not in_onnx:
        plan = plan_for(contents)
        plan.require_consent(name.label, settings)
        files = plan.files
    say(f"Getting {name.label} ({file_size(sum(contents.sizes[file] for file in files))}) from the hub or its cache")
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        if in_onnx:  # the ONNX source refuses a link that leads out of the folder
            shutil.copyfile(contents.fetch(file), folder / file)
        else:
            (folder / file).symlink_to(contents.fetch(file).absolute())
    if not in_onnx:
        return folder
    model = folder / in_onnx[0]
    # Each model in a subfolder may have files of its own. Otherwise those at the top describe it.
    for file in DESCRIBING_FILES:
        beside = Path(in_onnx[0]).with_name(file).as_posix()
        if stored := next((path for path in (beside, file) if path in contents.sizes), None):
            shutil.copyfile(contents.fetch(stored), model.with_name(file))
    return model


def _contents(name: HubName) -> Contents:
    from huggingface_hub import hf_hub_download

    listing = _listing(name)

    def fetch(file: str) -> Path:
        with _explaining_failures(name):
            return Path(hf_hub_download(name.repository, file, revision=listing.commit))

    return Contents(name.label, listing.sizes, fetch)


def _listing(name: HubName) -> _Listing:
    kept = _kept_listing(name)
    if kept and _COMMIT.fullmatch(name.revision):
        return kept
    try:
        listing = _ask_for_listing(name)
    except _Unreachable:
        if (cached := kept or _listing_of_cache(name)) is None:
            raise
        return cached
    with suppress(OSError):  # a home folder may be read-only
        for revision in (name.revision, listing.commit):
            write_atomically(
                _listing_file(name._replace(revision=revision)), json.dumps([listing.commit, listing.sizes])
            )
    return listing


def _ask_for_listing(name: HubName) -> _Listing:
    from huggingface_hub import HfApi
    from huggingface_hub.hf_api import RepoFile

    api = HfApi()
    with _explaining_failures(name):
        commit = str(api.model_info(name.repository, revision=name.revision, timeout=_SECONDS_TO_ANSWER).sha)
        entries = api.list_repo_tree(name.repository, recursive=True, revision=commit)
        sizes = {entry.path: entry.size for entry in entries if isinstance(entry, RepoFile)}
    return _Listing(commit, sizes, is_from_hub=True)


def _listing_file(name: HubName) -> Path:
    return cache_folder() / "hub" / f"{quote(str(name).removeprefix(HUB_SCHEME), safe='')}.json"


def _kept_listing(name: HubName) -> _Listing | None:
    with suppress(OSError, ValueError, TypeError):
        return _Listing(*json.loads(_listing_file(name).read_bytes()))
    return None


def _listing_of_cache(name: HubName) -> _Listing | None:
    """Lists the files that another program has downloaded, or returns None if they may not be the whole model."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name.repository, "config.json", revision=name.revision)
    if not isinstance(config, str):
        return None
    snapshot = Path(config).parent
    contents = Contents.of_folder(snapshot, name.label)
    try:
        plan = plan_for(contents)
    except ModelError:
        return None
    if plan.library == "transformers" and not (plan.has_tokenizer or plan.has_processor):
        return None
    # transformers never downloads modules.json, and without that file a sentence embedding would lose its pooling.
    may_have_modules = try_to_load_from_cache(name.repository, "modules.json", revision=name.revision) is None
    if may_have_modules and plan.has_tokenizer and plan.auto_class in ("AutoModel", "AutoModelForMaskedLM"):
        return None
    return _Listing(snapshot.name, contents.sizes)


@contextmanager
def _explaining_failures(name: HubName) -> Iterator[None]:
    from huggingface_hub import errors

    log_in = "run `hf auth login` or set HF_TOKEN"
    try:
        yield
    except errors.GatedRepoError:
        raise ModelError(
            f"{name.label} is gated. Accept its terms on its page on the Hugging Face hub, and then {log_in}."
        ) from None
    except errors.RevisionNotFoundError:
        raise ModelError(
            f"{name.label} has no branch, tag or commit {name.revision!r}. Check the part of model.path after `@`."
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise _missing(name, log_in) from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
            raise  # a full disk or a read-only cache
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ else error
        status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
        if status == 404:
            raise _missing(name, log_in) from None
        if status in (401, 403):
            raise ModelError(
                f"The hub denies access to {name.label} (HTTP {status}). Check the name, and {log_in} with a token "
                "that may read this model."
            ) from None
        if isinstance(cause, errors.OfflineModeIsEnabled):
            raise _unreachable(name, "HF_HUB_OFFLINE is set") from None
        raise _unreachable(name, f"HTTP {status}" if status else f"{type(cause).__name__}: {cause}") from None


def _missing(name: HubName, log_in: str) -> ModelError:
    return ModelError(
        f"{name.label} does not exist on the Hugging Face hub, or is private. Check the name. For a private model, "
        f"{log_in}."
    )


def _unreachable(name: HubName, reason: str) -> _Unreachable:
    return _Unreachable(
        f"The Hugging Face hub cannot be reached ({redact(reason).rstrip('.')}), and {name.label} is not wholly in the "
        "cache. Check the network, any proxy and HF_ENDPOINT, or give a folder that holds the model."
    )
