"""Finds the range of values that each input should get, and warns when the samples do not match it."""

from collections.abc import Iterator

from litepick.config.samples import SampleSettings
from litepick.records.source import TensorSpec
from litepick.samples import values
from litepick.samples.hints import ModelHints


def stated_ranges(inputs: list[TensorSpec], settings: SampleSettings, hints: ModelHints) -> dict[str, values.Bounds]:
    """Returns the ranges that the settings or the model state, in the values that each input's tensor holds."""
    ranges = {}
    for spec in inputs:
        if bounds := values.quantized_bounds(spec, settings.range_of(spec.name) or hints.value_range(spec.name)):
            ranges[spec.name] = bounds
    return ranges


def array_range_warnings(name: str, observed: values.Bounds, stated: values.Bounds) -> Iterator[str]:
    """Warns if the samples overshoot the stated range by half its width, or fill less than a fiftieth of it.

    Arrays are fed to the model as they are, so a stated range can only be a check on them.
    """
    (low, high), width = observed, stated[1] - stated[0]
    if low < stated[0] - width / 2 or high > stated[1] + width / 2 or high - low < width / 50:
        yield (
            f"The samples for {name!r} run from {low:g} to {high:g}, but the model takes {stated[0]:g} to "
            f"{stated[1]:g}. litepick rescales only pictures: prepare arrays as the app will."
        )
