"""Finds the inputs that hold a model's state, which the app feeds from its outputs."""

import re
from collections.abc import Mapping

import numpy as np

from litepick.core.errors import SampleError, suggest
from litepick.records.rows import Array, Row, spread_over
from litepick.samples.feed import Feed
from litepick.samples.probe import Probe

_FIRST_STEPS = 4  # the rows that are run, to see whether an input repeats an output of the step before
_OTHER_ROWS = 8  # the rows from the whole set that are read, to see whether an input is always zero
_STATE_WORDS = {"state", "states", "hidden", "cache", "memory", "carry", "h", "c", "hx", "cx", "hn", "cn"}
_DIRECTIONS = {"in", "input", "out", "output", "new", "next", "prev", "previous", "past", "present", "last", "initial"}
_NOT_STATE = {"hidden_states"}  # what `transformers` calls the input of a layer


def find_state(feed: Feed, probe: Probe | None) -> dict[str, str]:
    """Returns the output that feeds each state input, as `samples.state` gives it or as the samples suggest."""
    stated = feed.settings.state
    if probe is None or stated == {} or (stated is None and len(feed.inputs) < 2):
        return {}
    first = feed.rows(range(min(feed.available, _FIRST_STEPS * feed.batch)))
    outputs = probe.run(first)
    if stated:
        _check_stated(stated, first[0], outputs[0])
        return dict(stated)
    return guess_state(first, outputs, feed.rows(spread_over(feed.available, _OTHER_ROWS * feed.batch)))


def guess_state(first: list[Row], outputs: list[Row], others: list[Row]) -> dict[str, str]:
    """The output that feeds each such input. `outputs` are those of the set's `first` rows."""
    found: dict[str, str] = {}
    names = [name for name, values in first[0].items() if values.dtype.kind == "f"]

    def free_outputs(name: str) -> list[str]:
        alike = (out for out, values in outputs[0].items() if values.shape == first[0][name].shape)
        return [out for out in alike if out not in found.values() and outputs[0][out].dtype.kind == "f"]

    for name in names:
        given = [row[name] for row in first[1:]]
        recorded = [out for out in free_outputs(name) if _are_equal(given, [row[out] for row in outputs[:-1]])]
        if recorded:
            found[name] = recorded[-1]
    likely = [
        name
        for name in names
        if name not in found and (_names_state(name) or not any(row[name].any() for row in (*first, *others)))
    ]
    for name in likely:
        if namesakes := [out for out in free_outputs(name) if _names_state(out) and _stem(out) == _stem(name)]:
            found[name] = namesakes[0]
    # A recurrent layer returns its states last, in the order in which it takes them.
    for name in reversed([name for name in likely if name not in found]):
        if free := sorted(free_outputs(name), key=_names_state):
            found[name] = free[-1]
    return found if len(found) < len(first[0]) else {}


def _check_stated(state: Mapping[str, str], inputs: Row, outputs: Row) -> None:
    for name, output in state.items():
        for given, known, kind in ((name, inputs, "input"), (output, outputs, "output")):
            if given not in known:
                raise SampleError(f"samples.state names {given!r}, which is no {kind}. {suggest(given, known)}")
        if inputs[name].size != outputs[output].size:
            raise SampleError(
                f"samples.state feeds {name!r} {list(inputs[name].shape)} from {output!r} "
                f"{list(outputs[output].shape)}. Name an output of the same shape."
            )


def _are_equal(given: list[Array], made: list[Array]) -> bool:
    """The samples hold the state as the model made it, step by step."""
    if len(given) < 2:
        return False
    return bool(np.abs(np.subtract(given, made)).max() < 0.01 * np.abs(np.diff(given, axis=0)).max())


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _names_state(name: str) -> bool:
    return name not in _NOT_STATE and not _STATE_WORDS.isdisjoint(_words(name))


def _stem(name: str) -> list[str]:
    return [word for word in _words(name) if word not in _DIRECTIONS]
