"""Adjusts the treatments of nodes that share weights, so that the file holds those weights in one form only.

The nodes get one integer form if there is one that suits them all. Otherwise they all stay in float.
"""

from litepick.variants.quantize.composition import CONVOLUTIONS, LOOKUPS, weights_of
from litepick.variants.quantize.plan import Place, Plan, Treatment, Treatments
from litepick.variants.quantize.scheme import Weights
from litepick.variants.quantize.shared_weights import OPS_WITH_WEIGHTS, Reader, SharedWeights

# These ops store a constant as an activation, with a scale that depends on nothing but its own values.
_SELF_SCALED_OPS = frozenset({"ADD", "SUB", "MUL", "PRELU", "GATHER"})


def store_once(
    shared: SharedWeights, wanted: Treatments, fallbacks: Treatments, *, avoid_float_ops: bool = False
) -> Plan:
    """Returns a plan that gives the nodes their `wanted` treatments, as far as their shared weights allow.

    A node with no wanted treatment gets the one in `fallbacks` if that lets the others have integer weights. With
    `avoid_float_ops`, a table that is shared with a layer has one scale, since scales per row need float ops.
    """
    available = {**fallbacks, **wanted}
    treatments, tied_lookups, blocked = dict(wanted), dict[Place, Place](), set[Place]()
    for readers in shared.groups:
        if not any(reader.place in wanted for reader in readers):
            continue
        if common := _common_form(readers, available, avoid_float_ops):
            treatments |= common.treatments
            tied_lookups |= common.tied_lookups
        else:
            blocked.update(reader.place for reader in readers)
    in_float = shared.with_sharers(blocked)
    untreated = in_float | tied_lookups.keys()
    return Plan(
        {place: treatment for place, treatment in treatments.items() if place not in untreated},
        {lookup: owner for lookup, owner in tied_lookups.items() if lookup not in in_float},
        in_float.intersection(wanted),
    )


def _common_form(readers: list[Reader], available: Treatments, avoid_float_ops: bool) -> Plan | None:
    """Returns a plan in which all these readers of one array have the same integers, or None if there is none."""
    if not all(reader.place in available for reader in readers):
        return None
    treatments: dict[Place, Treatment] = {reader.place: available[reader.place] for reader in readers}
    if all(reader.node.op in _SELF_SCALED_OPS for reader in readers):
        has_one_width = len({treatment.activation_bits for treatment in treatments.values()}) == 1
        return Plan(treatments) if has_one_width else None
    if not all(reader.node.op in OPS_WITH_WEIGHTS and reader.tensor is weights_of(reader.node) for reader in readers):
        return None

    # The library quantizes the weights for their owners, and the lookups then read the result.
    layers = [reader for reader in readers if reader.node.op not in LOOKUPS]
    owners = layers or [reader for reader in readers if reader.node.op == "EMBEDDING_LOOKUP"]
    lookups = [reader for reader in readers if reader not in owners]
    forms = [treatments[owner.place].weights for owner in owners]
    per_channel = all(form.per_channel for form in forms) and _have_the_same_channels(owners, lookups)
    if lookups and avoid_float_ops:
        per_channel = False
    if not per_channel and any(owner.node.op in CONVOLUTIONS for owner in owners):
        return None
    # TensorFlow Lite 2.17 has no lookup that gives int4 rows with a scale each.
    bits = max(form.bits for form in forms) if per_channel and not lookups else 8
    return Plan(
        {owner.place: treatments[owner.place]._replace(weights=Weights(bits, per_channel)) for owner in owners},
        {lookup.place: owners[0].place for lookup in lookups},
    )


def _have_the_same_channels(owners: list[Reader], lookups: list[Reader]) -> bool:
    """Whether one list of scales fits all the owners, and each row that a lookup picks has one of those scales."""
    # A depthwise convolution has its channels along the last axis, and all other layers along the first.
    layouts = {(owner.tensor.shape, owner.node.op == "DEPTHWISE_CONV_2D") for owner in owners}
    for lookup in lookups:
        if lookup.node.options.get("axis", 0) != 0 or lookup.node.options.get("batch_dims", 0) != 0:
            return False
        layouts.add((lookup.tensor.shape, False))
    return len(layouts) == 1
