"""Keeps the latest conversion, so that `convert` can run again without loading a training framework.

DVC reruns the whole stage after any change to its settings or code, and deletes the stage's output first. The kept
conversion has a narrower fingerprint, which leaves out the rewriter, the delegates' rules and the gate.

The folder holds the conversion's journal. The files that the journal names are outputs of the stage, so they are read
back from DVC's cache and take no more space. Only a float graph that is changed afterwards needs a copy here.
"""

import filecmp
import importlib.metadata
import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

import psutil

from litepick.core import layout
from litepick.core.files import write_atomically
from litepick.dvc_support.fingerprints import code_hash, text_hash
from litepick.dvc_support.records import dvc_cache_folder
from litepick.sources.journal import RecordedStep, Recorder, Replayer

_JOURNAL = layout.KEPT_CONVERSION / "journal"
_FLOAT_GRAPH = layout.KEPT_CONVERSION / "model.tflite"
# Everything else in the stage's config counts, so that a new setting is in the fingerprint unless it is listed here.
_NOT_FOR_THE_CONVERSION = ("oldest_runtime", "compiled_model", "software")
# --force and --force-downstream, and -f alone or among other short options.
_FORCE_OPTION = re.compile(r"--force.*|-[A-Za-z]*f[A-Za-z]*")


class KeptConversion:
    def __init__(self, config: dict[str, Any], float_graph: Path) -> None:
        """`config` is that of `convert`, and `float_graph` is the file that the conversion writes."""
        self._fingerprint = _fingerprint(config)
        self._float_graph = float_graph

    def replayer(self) -> Replayer | None:
        """Returns None if DVC was told to force the stage, or if no whole conversion with this fingerprint is kept."""
        if _dvc_was_forced() or not _JOURNAL.is_file():
            return None
        checksum, _, text = _JOURNAL.read_text(encoding="ascii", errors="replace").partition("\n")
        if checksum != self._checksum(text):
            return None
        steps = [RecordedStep(*fields) for fields in json.loads(text)]
        cache = dvc_cache_folder() / "files" / "md5"
        hashes = {Path(name): md5 for step in steps for name, md5 in step.files.items()}
        copies = {md5: cache / md5[:2] / md5[2:] for md5 in hashes.values()}
        if _FLOAT_GRAPH.exists():
            copies[hashes[self._float_graph]] = _FLOAT_GRAPH
        return Replayer(steps, copies) if all(copy.is_file() for copy in copies.values()) else None

    def discard(self) -> None:
        shutil.rmtree(layout.KEPT_CONVERSION, ignore_errors=True)

    def save_float_graph(self) -> None:
        """Call this while the float graph is still as the conversion wrote it."""
        layout.KEPT_CONVERSION.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._float_graph, _FLOAT_GRAPH)

    def save_steps(self, recorder: Recorder) -> None:
        text = json.dumps(recorder.steps)
        write_atomically(_JOURNAL, f"{self._checksum(text)}\n{text}")

    def drop_needless_copy(self) -> None:
        """Deletes the copy of the float graph if the stage's output has the same bytes, which DVC is about to cache."""
        if _FLOAT_GRAPH.exists() and filecmp.cmp(_FLOAT_GRAPH, self._float_graph, shallow=False):
            _FLOAT_GRAPH.unlink()

    def _checksum(self, journal_text: str) -> str:
        """Hashes the journal together with the fingerprint.

        A journal therefore fails the check if it is damaged, or if it was recorded under another fingerprint.
        """
        return text_hash(self._fingerprint + journal_text)


def _fingerprint(config: dict[str, Any]) -> str:
    """Hashes everything that the conversion depends on.

    The config has the settings, the hashes of the user's files and code, and the PyTorch environment's versions.
    """
    settings = {key: value for key, value in config.items() if key not in _NOT_FOR_THE_CONVERSION}
    # The longest of `lengths` reaches the conversion as the inputs' shapes, which the journal compares by itself.
    settings["model"] = {key: value for key, value in config["model"].items() if key not in ("rewrite", "lengths")}
    # Every installed library counts, since a custom layer may import any. No other machine has to agree on this hash.
    installed = (distribution.metadata for distribution in importlib.metadata.distributions())
    libraries = sorted({f"{metadata['Name']} {metadata['Version']}" for metadata in installed})
    code = [code_hash("sources.conversion"), code_hash("dvc_support.kept_conversion")]
    return text_hash(json.dumps([settings, sys.version, libraries, code]))


def _dvc_was_forced() -> bool:
    """Whether DVC was told to run the stage even if nothing changed.

    DVC tells a stage nothing about its options, so they are read from the command line of the stage's parent.
    """
    parent = psutil.Process().parent()
    return parent is not None and any(map(_FORCE_OPTION.fullmatch, parent.cmdline()))
