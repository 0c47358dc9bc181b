"""Chooses each platform's chain of candidates, as the policy says."""

from litepick.bundle.verify import read_manifest
from litepick.config.delegate import DelegateSettings
from litepick.config.policy import PolicySettings
from litepick.core import layout
from litepick.dvc_support.handover import read_config
from litepick.records.check import Check
from litepick.records.measurement import TargetResult
from litepick.select.selection import select


def run() -> None:
    config = read_config("select")
    select(
        Check.read(layout.CHECK),
        [TargetResult.read(layout.result_file(key)) for key in config["targets"].values()],
        PolicySettings(**config["policy"]),
        config["platforms"],
        DelegateSettings(**config["delegate"]),
        read_manifest(layout.BASELINE) if layout.BASELINE.exists() else None,
    ).write(layout.SELECTION)
