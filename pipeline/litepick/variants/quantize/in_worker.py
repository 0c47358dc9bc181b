"""The functions that `build` calls in its worker.

The imports are late, so that no variant waits for a library that only another one needs.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from litepick.config.size_budget import SizeBudget
from litepick.records.artifact import Precision
from litepick.variants.quantize.budget.found import Found
from litepick.variants.quantize.request import BuildNotes, QuantizeRequest
from litepick.variants.quantize.scheme import BuiltInScheme, Float16, Scheme

if TYPE_CHECKING:
    from litepick.variants.quantize.float_model import FloatModel


def quantize(request: QuantizeRequest, path: Path) -> BuildNotes:
    from litepick.tflite.writer import save_graph
    from litepick.variants.quantize.finishing import finish_for_shipping
    from litepick.variants.quantize.float16 import float16_variant
    from litepick.variants.quantize.interface import strip_conversions

    model, scheme = _read_model(request)
    if isinstance(scheme, Float16):
        graph, notes = float16_variant(model, scheme)
    else:
        from litepick.variants.quantize.integer import integer_variant

        graph, notes = integer_variant(model, replace(request, scheme=scheme))
    if scheme.has_integer_interface:
        strip_conversions(graph, graph.subgraphs[model.main.index])
    last_notes = finish_for_shipping(graph, scheme, request.prepared.source.main_entry_point)
    save_graph(graph, path)
    return replace(notes, notes=notes.notes + last_notes)


def search_within(
    request: QuantizeRequest, budgets: Mapping[str, SizeBudget], own: tuple[Path, Precision | None] | None, folder: Path
) -> list[Found]:
    from litepick.variants.quantize.budget.fitter import File
    from litepick.variants.quantize.budget.search import BudgetSearch

    model, scheme = _read_model(request)
    own_file = File(own[0].read_bytes(), own[1]) if own else None
    return BudgetSearch(model, replace(request, scheme=scheme), own_file, folder).run(budgets)


def _read_model(request: QuantizeRequest) -> tuple["FloatModel", Scheme]:
    """Returns the parent graph, and the scheme without the `keep_float` layers that only another graph has."""
    from litepick.variants.quantize.float_model import FloatModel

    scheme, signature = request.scheme, request.prepared.source.main_entry_point.signature
    later_signatures = request.prepared.source.later_signatures
    model = FloatModel(request.parent.model, signature, later_signatures)
    if isinstance(scheme, BuiltInScheme) and scheme.keep_float and request.parent.rewriting:
        # A name that matches only in the converted graph is no typing mistake: its layer was rewritten away.
        converted = FloatModel(request.prepared.folder.model, signature, later_signatures)
        names = tuple(name for name in scheme.keep_float if model.has_layer(name) or not converted.has_layer(name))
        scheme = replace(scheme, keep_float=names)
    return model, scheme
