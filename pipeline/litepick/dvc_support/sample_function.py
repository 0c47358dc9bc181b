"""Computes the fingerprint of what a samples function yields. Its data can be anywhere, so the function is called."""

import json
from contextlib import suppress
from typing import Any

from litepick.core import layout
from litepick.core.errors import SampleError
from litepick.core.files import write_atomically
from litepick.core.worker import Worker, WorkerFailed
from litepick.samples.yields import hash_of_yields

_CACHE_FILE = layout.STATE / "yields.json"


def fingerprint_of_yields(convert: dict[str, Any], code_hash: str) -> str | None:
    """Returns a hash of the samples, or None if the function yields different samples at each call.

    `convert` is the config of the convert stage. A hash is accepted once two calls agree on it, first with the order of
    the samples and then without. The last accepted hash is stored, so unchanged data needs only one call.
    """
    key = [convert["model"]["samples"], convert["samples"], code_hash]
    with suppress(OSError, ValueError, KeyError):
        last = json.loads(_CACHE_FILE.read_bytes())
        if last["key"] == key and last["hash"] == _hash(convert, in_order=last["in_order"]):
            return str(last["hash"])
    for in_order in (True, False):
        if (digest := _hash(convert, in_order=in_order)) == _hash(convert, in_order=in_order):
            write_atomically(_CACHE_FILE, json.dumps({"key": key, "in_order": in_order, "hash": digest}))
            return digest
    return None


def _hash(convert: dict[str, Any], *, in_order: bool) -> str:
    """Calls the function in a new process each time, since a module may draw its samples while it is imported."""
    model = convert["model"]
    try:
        with Worker(model["timeout_s"], {"PYTHONHASHSEED": "0"}) as worker:
            return worker.call(hash_of_yields, model["samples"], convert["samples"], in_order=in_order)
    except WorkerFailed as failure:
        next_step = "Raise model.timeout_s" if failure.outcome == "timed_out" else "Check that it runs by itself"
        raise SampleError(f"Calling {model['samples']} failed: {failure.detail.rstrip('.')}. {next_step}.") from failure
