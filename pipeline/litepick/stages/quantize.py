from litepick.config.accuracy import AccuracySettings
from litepick.config.runtime import RuntimeSettings
from litepick.config.size_budget import SizeBudget
from litepick.config.variant import VariantSettings
from litepick.core import layout
from litepick.core.terminal import say
from litepick.dvc_support.handover import read_config
from litepick.records.prepared import PreparedSource
from litepick.variants.quantize.build import Quantize


def run(key: str) -> None:
    config = read_config(f"variant/{key}")
    prepared = PreparedSource.read(layout.SourceFolder())
    limits = AccuracySettings(**config.get("accuracy", {}))
    budgets = {scope: SizeBudget(**budget) for scope, budget in config.get("size_budgets", {}).items()}
    quantize = Quantize(
        config["name"], VariantSettings(**config["variant"]), RuntimeSettings(**config["runtime"]), limits, budgets
    )
    for artifact in quantize.apply_to_graphs(prepared, layout.VARIANTS / key):
        if artifact.status != "built":
            say(f"{artifact.name} {artifact.status}: {artifact.reason}")
