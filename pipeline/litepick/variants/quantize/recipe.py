"""A user's own ai-edge-quantizer recipe. The library passes over mistakes in silence, so they are caught here."""

import dataclasses
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ai_edge_quantizer import algorithm_manager, qtyping

from litepick.core.errors import ConfigError, suggest
from litepick.core.files import read_text
from litepick.tflite.graph import Node
from litepick.tflite.tree import Place
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.library import NO_QUANTIZE, Plan, Treatment, library_name
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.scheme import INTEGER_OPS, obstacle_to_integers

MAX_RECIPE_BYTES = 4 * 2**20
_ANY_OP = "*"
_INTERFACE = ("INPUT", "OUTPUT")
_NEED_MORE_THAN_RANGES = (algorithm_manager.AlgorithmName.GPTQ, algorithm_manager.AlgorithmName.OSCAR)


@dataclasses.dataclass(frozen=True)
class Rule:
    regex: re.Pattern[str]
    operation: str
    treatment: Treatment

    @property
    def needs_ranges(self) -> bool:
        return self.treatment.algorithm != NO_QUANTIZE and self.treatment.config.activation_tensor_config is not None

    def selects(self, node: Node) -> bool:
        # The same text that the library matches a regex against.
        scope = "".join(f"{tensor.name};" for tensor in node.outputs)
        return self.operation in (_ANY_OP, library_name(node.op)) and bool(self.regex.search(scope))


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
        raise ConfigError(f"{path} must hold a list of rules, as ai-edge-quantizer saves them.")
    rules = []
    for number, entry in enumerate(entries, 1):
        try:
            rules.append(_rule(entry))
        except (ValueError, TypeError) as error:
            raise ConfigError(f"{path}, rule {number}: {error}") from error
    return rules


def recipe_plan(rules: list[Rule], model: FloatModel, ranges: Ranges | None) -> tuple[Plan, list[str]]:
    """The last rule that can apply to a node wins, as in the library. Also says of each rule that wins none, why."""
    winners: dict[Place, int] = {}
    idle = {}
    for number, rule in enumerate(rules):
        obstacles = {
            place: _obstacle(rule, place, node, ranges) for place, node in model.nodes.items() if rule.selects(node)
        }
        applied = [place for place, obstacle in obstacles.items() if obstacle is None]
        winners |= dict.fromkeys(applied, number)
        if rule.operation in _INTERFACE:
            idle[number] = "the variant's `integer_io` decides the types of inputs and outputs"
        elif not obstacles:
            idle[number] = "it matches no node of this model"
        elif not applied:
            place, obstacle = next(iter(obstacles.items()))
            idle[number] = f"it matches {model.nodes[place].layer}, but {obstacle}"
    complaints = [
        f"Rule {number + 1} ({rule.operation}, {rule.regex.pattern!r}) had no effect: "
        f"{idle.get(number, 'later rules override it')}."
        for number, rule in enumerate(rules)
        if number not in set(winners.values())
    ]
    chosen = {place: rules[number].treatment for place, number in sorted(winners.items())}
    return {place: treatment for place, treatment in chosen.items() if treatment.algorithm != NO_QUANTIZE}, complaints


def _obstacle(rule: Rule, place: Place, node: Node, ranges: Ranges | None) -> str | None:
    algorithm, config = rule.treatment
    if algorithm == NO_QUANTIZE:
        return None
    operation = library_name(node.op)
    if operation is None or node.calls or not _is_supported(rule.treatment, operation):
        return f"the quantizer has no such form of {node.op}"
    if not rule.needs_ranges:
        weights = node.input(1)
        if weights.dtype != "float32" or not weights.is_constant:
            return "it has no constant float weights"
        return "it has fewer weights than min_weight_elements" if weights.size < config.min_weight_elements else None
    if node.op in INTEGER_OPS[8] - INTEGER_OPS.get(config.activation_tensor_config.num_bits, frozenset()):
        return f"{node.op} has no such kernel"
    if ranges is None or place[0] != ranges.subgraph:
        return "it lies in a loop, a branch or another signature, which are not calibrated"
    return obstacle_to_integers(node, ranges)


def _is_supported(treatment: Treatment, operation: str) -> bool:
    try:
        algorithm_manager.check_op_quantization_config(
            treatment.algorithm, qtyping.TFLOperationName(operation), treatment.config
        )
    except ValueError:
        return False
    return True


def _rule(entry: Any) -> Rule:
    _check_keys(entry, "the rule", ["regex", "operation", "algorithm_key"], ["op_config"])
    operation = _choice(entry["operation"], "operation", qtyping.TFLOperationName)
    algorithm = _choice(entry["algorithm_key"], "algorithm_key", algorithm_manager.AlgorithmName)
    if algorithm in _NEED_MORE_THAN_RANGES:
        raise ValueError(f"{algorithm} needs statistics that litepick does not collect. Choose another algorithm.")
    try:
        regex = re.compile(entry["regex"])
    except (re.error, TypeError) as error:
        raise ValueError(f"{entry['regex']!r} is not a regular expression: {error}.") from error
    treatment = Treatment(algorithm, None if algorithm == NO_QUANTIZE else _op_config(entry.get("op_config")))
    operations = [op.value for op in qtyping.TFLOperationName if operation in (_ANY_OP, op.value)]
    if algorithm != NO_QUANTIZE and not any(_is_supported(treatment, op) for op in operations):
        raise ValueError(f"ai-edge-quantizer does not support this op_config for {operation} with {algorithm}.")
    return Rule(regex, operation, treatment)


def _op_config(config: Any) -> Any:
    _check_keys(config, "op_config", ["weight_tensor_config"], _fields(qtyping.OpQuantizationConfig))
    config = {key: value for key, value in config.items() if value is not None}
    _settle(config, "compute_precision", qtyping.ComputePrecision)
    for key in config.keys() & {"weight_tensor_config", "activation_tensor_config"}:
        # The library would take any other key for an algorithm's parameter, and ignore it.
        others = [*_fields(qtyping.TensorQuantizationConfig), "block_size", "max_hadamard_size"]
        _check_keys(config[key], key, ["num_bits"], others)
        _settle(config[key], "granularity", qtyping.QuantGranularity)
        _settle(config[key], "dtype", qtyping.TensorDataType)
    return qtyping.OpQuantizationConfig.from_dict(config)


def _fields(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def _check_keys(entry: Any, what: str, required: list[str], optional: list[str]) -> None:
    if not isinstance(entry, dict):
        raise ValueError(f"{what} must be a JSON object with {', '.join(required)}.")
    for key in entry:
        if key not in required + optional:
            raise ValueError(f"{what} has no key {key!r}. {suggest(key, {*required, *optional})}")
    for key in required:
        if entry.get(key) is None:
            raise ValueError(f"{what} needs {key!r}.")


def _settle(config: dict[str, Any], key: str, choices: Iterable[Any]) -> None:
    if key in config:
        config[key] = _choice(config[key], key, choices)


def _choice(value: Any, key: str, choices: Iterable[Any]) -> str:
    """The library's spelling of `value`, in whichever case it was typed."""
    spelled = {choice.value.lower(): str(choice.value) for choice in choices}
    if str(value).lower() not in spelled:
        raise ValueError(f"there is no {key} {value!r}. {suggest(str(value), spelled)}")
    return spelled[str(value).lower()]
