"""Builds the Core ML variants, or records why each one could not be built."""

from litepick.config.coreml import CoreMlSettings
from litepick.core import layout
from litepick.core.terminal import say
from litepick.dvc_support.handover import read_config
from litepick.records.prepared import PreparedSource
from litepick.variants.coreml.build import CoreMl
from litepick.variants.parents import Parent


def run() -> None:
    config = read_config("coreml")
    variants = {name: CoreMlSettings(**values) for name, values in config["variants"].items()}
    prepared = PreparedSource.read(layout.SourceFolder())
    for artifact in CoreMl(variants, config["timeout_s"]).apply(Parent.converted(prepared), prepared, layout.COREML):
        if artifact.status != "built":
            say(f"{artifact.name} {artifact.status}: {artifact.reason}")
