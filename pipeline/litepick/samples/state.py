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
_NOT_STATE = {"hidden_states"}  # `transformers` gives this name to the input of a layer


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
    """Returns the output that seems to feed each state input, judging by values, then by names, then by order.

    `outputs` are the model's outputs on the `first` rows of the set, and `others` are rows from all over it.
    """
    state: dict[str, str] = {}
    names = [name for name, values in first[0].items() if values.dtype.kind == "f"]

    def free_outputs(name: str) -> list[str]:
        alike = (out for out, values in outputs[0].items() if values.shape == first[0][name].shape)
        return [out for out in alike if out not in state.values() and outputs[0][out].dtype.kind == "f"]

    for name in names:
        later_inputs = [row[name] for row in first[1:]]
        recorded = [
            out for out in free_outputs(name) if _repeats_output(later_inputs, [row[out] for row in outputs[:-1]])
        ]
        if recorded:
            state[name] = recorded[-1]
    likely = [
        name
        for name in names
        if name not in state and (_is_state_name(name) or not any(row[name].any() for row in (*first, *others)))
    ]
    for name in likely:
        if namesakes := [out for out in free_outputs(name) if _is_state_name(out) and _stem(out) == _stem(name)]:
            state[name] = namesakes[0]
    # A recurrent layer returns its states last, in the order in which it takes them.
    for name in reversed([name for name in likely if name not in state]):
        if free := sorted(free_outputs(name), key=_is_state_name):
            state[name] = free[-1]
    return state if len(state) < len(first[0]) else {}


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


def _repeats_output(inputs: list[Array], previous_outputs: list[Array]) -> bool:
    """Returns whether the samples hold the state that the model produced in the step before.

    The two may differ by a hundredth of the state's largest change from one step to the next.
    """
    if len(inputs) < 2:
        return False
    return bool(np.abs(np.subtract(inputs, previous_outputs)).max() < 0.01 * np.abs(np.diff(inputs, axis=0)).max())


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _is_state_name(name: str) -> bool:
    return name not in _NOT_STATE and not _STATE_WORDS.isdisjoint(_words(name))


def _stem(name: str) -> list[str]:
    """Returns the words of a name without those such as `in` and `next`, so that both ends of a state match."""
    return [word for word in _words(name) if word not in _DIRECTIONS]
