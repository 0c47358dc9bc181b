"""Carries out a plan on a float graph."""

from litepick.tflite.graph import Graph
from litepick.variants.quantize import library
from litepick.variants.quantize.plan import Plan
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.shared_weights import SharedWeights
from litepick.variants.quantize.tied_lookups import connect_tables, without_tables
from litepick.variants.quantize.weight_bounds import share_bounds, weight_bounds


def apply_plan(graph: Graph, plan: Plan, ranges: Ranges | None = None, shared: SharedWeights | None = None) -> Graph:
    """Returns a new graph in which every tensor of `graph` has kept its index.

    Give `shared` for a plan from `store_once`, so that calibrated layers which share weights get the same scales.
    """
    bounds = weight_bounds(graph, plan.treatments, ranges) if ranges else {}
    if shared:
        bounds = share_bounds(bounds, shared, plan.treatments)
    source = without_tables(graph, plan.tied_lookups) if plan.tied_lookups else graph
    quantized = library.quantize(source, plan.treatments, ranges, bounds)
    connect_tables(quantized, graph, plan.tied_lookups)
    return quantized
