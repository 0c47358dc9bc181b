"""Reads a user's own litert-quantizer recipe. The library silently ignores mistakes, so they are caught here."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from litepick.core.errors import ConfigError, suggest
from litepick.core.files import read_text
from litepick.tflite.graph import Node
from litepick.variants.quantize import library
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.plan import Place, Plan, RecipeOptions, Treatment
from litepick.variants.quantize.planner import INTEGER_OPS, obstacle_to_integers
from litepick.variants.quantize.ranges import Ranges

MAX_RECIPE_BYTES = 4 * 2**20
_ANY_OP = "*"
_INTERFACE_OPERATIONS = ("INPUT", "OUTPUT")


@dataclass(frozen=True)
class Rule:
    regex: re.Pattern[str]
    operation: str
    treatment: Treatment | None  # None for a rule that keeps its nodes in float

    @property
    def needs_ranges(self) -> bool:
        return self.treatment is not None and self.treatment.activation_bits is not None

    def selects(self, node: Node) -> bool:
        # This is the same text that the library matches a regex against.
        scope = "".join(f"{tensor.name};" for tensor in node.outputs)
        return self.operation in (_ANY_OP, library.library_name(node.op)) and bool(self.regex.search(scope))


def read_recipe(path: Path) -> list[Rule]:
    try:
        if path.stat().st_size > MAX_RECIPE_BYTES:
            raise ConfigError(f"{path} is over the limit of {MAX_RECIPE_BYTES >> 20} MB for a recipe.")
        entries = json.loads(read_text(path))
    except OSError as error:
        raise ConfigError(f"Cannot read the recipe {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(entries, list) or not entries:
        raise ConfigError(f"{path} must hold a list of rules, as litert-quantizer saves them.")
    rules = []
    for number, entry in enumerate(entries, 1):
        try:
            rules.append(_rule(entry))
        except (ValueError, TypeError) as error:
            raise ConfigError(f"{path}, rule {number}: {error}") from error
    return rules


def recipe_plan(rules: list[Rule], model: FloatModel, ranges: Ranges | None) -> tuple[Plan, list[str]]:
    """Returns the plan, and a warning with the reason for each rule that had no effect.

    As in the library, the last rule that can apply to a node wins.
    """
    winners: dict[Place, int] = {}
    reasons = {}
    for number, rule in enumerate(rules):
        selected = [place for place, node in model.nodes.items() if rule.selects(node)]
        obstacles = {place: _obstacle(rule.treatment, model, place, ranges) for place in selected}
        applicable = [place for place in selected if obstacles[place] is None]
        winners |= dict.fromkeys(applicable, number)
        if rule.operation in _INTERFACE_OPERATIONS:
            reasons[number] = "the variant's `integer_io` decides the types of inputs and outputs"
        elif not selected:
            reasons[number] = "it matches no node of this model"
        elif not applicable:
            reasons[number] = f"it matches {model.nodes[selected[0]].layer}, but {obstacles[selected[0]]}"
    warnings = [
        f"Rule {number + 1} ({rule.operation}, {rule.regex.pattern!r}) had no effect: "
        f"{reasons.get(number, 'later rules override it')}."
        for number, rule in enumerate(rules)
        if number not in set(winners.values())
    ]
    chosen = {place: rules[number].treatment for place, number in sorted(winners.items())}
    return Plan({place: treatment for place, treatment in chosen.items() if treatment}), warnings


def _obstacle(treatment: Treatment | None, model: FloatModel, place: Place, ranges: Ranges | None) -> str | None:
    """Returns the reason that the node cannot have this treatment, or None if it can."""
    if treatment is None:
        return None
    node = model.nodes[place]
    operation = library.library_name(node.op)
    if operation is None or node.calls or not library.supports(treatment, operation):
        return f"the quantizer has no such form of {node.op}"
    if place in model.shared_with_unjudged:
        return "a signature that no sample runs reads the same weights"
    if treatment.activation_bits is None:
        weights = node.input(1)
        if weights.dtype != "float32" or not weights.is_constant:
            return "it has no constant float weights"
        min_weights = treatment.recipe.op_config.get("min_weight_elements", 0) if treatment.recipe else 0
        return "it has fewer weights than min_weight_elements" if weights.size < min_weights else None
    if node.op in INTEGER_OPS[8] - INTEGER_OPS.get(treatment.activation_bits, frozenset()):
        return f"{node.op} has no such kernel"
    if ranges is None or place[0] != ranges.subgraph:
        return "it lies in a loop, a branch or another signature, which are not calibrated"
    return obstacle_to_integers(node, ranges)


def _rule(entry: Any) -> Rule:
    _check_keys(entry, "the rule", ["regex", "operation", "algorithm_key"], ["op_config"])
    operation = _choice(entry["operation"], "operation", library.OPERATIONS)
    algorithm = _choice(entry["algorithm_key"], "algorithm_key", library.ALGORITHMS)
    if algorithm in library.ALGORITHMS_THAT_NEED_MORE_THAN_RANGES:
        raise ValueError(f"{algorithm} needs statistics that litepick does not collect. Choose another algorithm.")
    try:
        regex = re.compile(entry["regex"])
    except (re.error, TypeError) as error:
        raise ValueError(f"{entry['regex']!r} is not a regular expression: {error}.") from error
    if algorithm == library.NO_QUANTIZE:
        return Rule(regex, operation, None)
    treatment = library.recipe_treatment(RecipeOptions(algorithm, _op_config(entry.get("op_config"))))
    operations = library.OPERATIONS if operation == _ANY_OP else [operation]
    if not any(library.supports(treatment, op) for op in operations):
        raise ValueError(f"litert-quantizer does not support this op_config for {operation} with {algorithm}.")
    return Rule(regex, operation, treatment)


def _op_config(entry: Any) -> dict[str, Any]:
    """Returns a rule's `op_config`, checked and with the library's spelling of each choice."""
    _check_keys(entry, "op_config", ["weight_tensor_config"], library.OP_CONFIG_KEYS)
    config = {key: value for key, value in entry.items() if value is not None}
    _respell(config, "compute_precision", library.COMPUTE_PRECISIONS)
    for key in config.keys() & {"weight_tensor_config", "activation_tensor_config"}:
        # The library would take any other key for a parameter of the algorithm, and ignore it.
        _check_keys(config[key], key, ["num_bits"], [*library.TENSOR_CONFIG_KEYS, "block_size", "max_hadamard_size"])
        _respell(config[key], "granularity", library.GRANULARITIES)
        _respell(config[key], "dtype", library.DTYPES)
    return config


def _check_keys(entry: Any, what: str, required: list[str], optional: list[str]) -> None:
    if not isinstance(entry, dict):
        raise ValueError(f"{what} must be a JSON object with {', '.join(required)}.")
    for key in entry:
        if key not in required + optional:
            raise ValueError(f"{what} has no key {key!r}. {suggest(key, {*required, *optional})}")
    for key in required:
        if entry.get(key) is None:
            raise ValueError(f"{what} needs {key!r}.")


def _respell(config: dict[str, Any], key: str, choices: list[str]) -> None:
    if key in config:
        config[key] = _choice(config[key], key, choices)


def _choice(value: Any, key: str, choices: list[str]) -> str:
    """Returns the library's spelling of `value`, which may be typed in any letter case."""
    spelled = {choice.lower(): choice for choice in choices}
    if str(value).lower() not in spelled:
        raise ValueError(f"there is no {key} {value!r}. {suggest(str(value), spelled)}")
    return spelled[str(value).lower()]
