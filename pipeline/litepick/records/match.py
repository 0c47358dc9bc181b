"""The conditions by which an app finds its device class."""

from litepick.records.measurement import Device

# `soc_model`, `manufacturer` and `model` hold lists of names, whose case is ignored. `min_api` and `max_api` hold
# integers.
Match = dict[str, list[str] | int]


def holds(match: Match, device: Device) -> bool:
    """Returns whether the device meets every condition. It fails a condition on a property that it does not report."""
    properties: Match = {
        key: [value] for key in ("soc_model", "manufacturer", "model") if (value := getattr(device, key))
    }
    if device.api_level:
        properties |= {"min_api": device.api_level, "max_api": device.api_level}
    return match.keys() <= properties.keys() and intersection(match, properties) is not None


def intersection(first: Match, second: Match) -> Match | None:
    """Returns the condition that both conditions hold, or None if no device can meet it."""
    both = {**first, **second}
    for key in first.keys() & second.keys():
        first_value, second_value = first[key], second[key]
        if isinstance(first_value, list) and isinstance(second_value, list):
            both[key] = [name for name in first_value if name.casefold() in map(str.casefold, second_value)]
        elif isinstance(first_value, int) and isinstance(second_value, int):
            both[key] = max(first_value, second_value) if key == "min_api" else min(first_value, second_value)
    lowest, highest = both.get("min_api"), both.get("max_api")
    no_api_level = isinstance(lowest, int) and isinstance(highest, int) and lowest > highest
    return None if no_api_level or [] in both.values() else both


def canonical(match: Match) -> str:
    """Returns a text that is the same for any two spellings of one condition."""
    parts = (
        f"{key}={sorted(map(str.casefold, value)) if isinstance(value, list) else value}"
        for key, value in sorted(match.items())
    )
    return ", ".join(parts)


def describe_match(match: Match) -> str:
    parts = (
        " or ".join(value) if isinstance(value, list) else f"API {value} or {'later' if key == 'min_api' else 'older'}"
        for key, value in match.items()
    )
    return ", ".join(parts) or "all devices"
