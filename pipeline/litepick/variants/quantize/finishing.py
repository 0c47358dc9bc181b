"""The last edits to a variant's graph. They change its size and its speed, but not its answers."""

from litepick.records.source import EntryPoint
from litepick.tflite.graph import Graph
from litepick.variants.lengths.shortening import add_shorter_signatures
from litepick.variants.lengths.tracing import FixedLength
from litepick.variants.quantize.channel_scales import move_channel_scales
from litepick.variants.quantize.cpu_lookups import keep_lookups_on_the_cpu
from litepick.variants.quantize.float_model import finish
from litepick.variants.quantize.scheme import IntegerScheme, Scheme, Unchanged


def finish_for_shipping(graph: Graph, scheme: Scheme, entry_point: EntryPoint) -> list[str]:
    """Edits the graph, and returns any notes for its artifact."""
    if not isinstance(scheme, Unchanged):
        finish(graph)
    if isinstance(scheme, IntegerScheme):  # a recipe is applied as it is written
        move_channel_scales(graph)
        keep_lookups_on_the_cpu(graph, graph.subgraph(entry_point.signature))
    if entry_point.lengths:
        try:
            add_shorter_signatures(graph, entry_point.signature, entry_point.lengths.shorter)
        except FixedLength as obstacle:
            return [f"It has only the longest of the model's lengths, because {obstacle}."]
    return []
