"""Measures all the candidates on one target, or reads the records that phones in the field have sent."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.measure import MeasureSettings
from litepick.config.target import TargetSettings
from litepick.core import layout
from litepick.core.accidents import take_accidents
from litepick.core.files import sha256
from litepick.dvc_support.handover import read_config
from litepick.dvc_support.retry import mark_for_retry
from litepick.measure.campaign import measure_entry_points, measure_target
from litepick.measure.field import read_field
from litepick.records.check import Index
from litepick.records.measurement import TargetResult
from litepick.targets.runners import bench_for


def run(key: str) -> None:
    config = read_config(f"target/{key}")
    name = config["name"]
    target: TargetSettings = TypeAdapter(TargetSettings).validate_python(config["target"])
    index, delegates = Index.read(layout.INDEX), DelegateSettings(**config["delegate"])
    if target.records:
        result = read_field(name, target.records_folder, index, delegates, optional=target.optional)
    else:
        measure = partial(_measure, name, target, delegates, config)
        result = measure_entry_points(measure, index, layout.STATE / "measuring" / name)
    result.write(layout.result_file(key))
    # The accidents that cost a candidate are in the result and have been warned about, so none is reported again.
    take_accidents()
    if result.status == "skipped" or result.accident:
        mark_for_retry(f"target/{key}", "absent" if result.status == "skipped" else "accident")


def _measure(
    name: str, target: TargetSettings, delegates: DelegateSettings, config: dict[str, Any], index: Index, state: Path
) -> TargetResult:
    return measure_target(
        name,
        bench_for(name, target, runtime=config["compiled_model_runtime"]),
        optional=target.optional,
        index=index,
        delegates=delegates,
        settings=MeasureSettings(**config["measure"]),
        accuracy=AccuracySettings(**config["accuracy"]),
        source=layout.SourceFolder(),
        state=state,
        fingerprint=hashlib.sha256(json.dumps([sha256(layout.INDEX), config]).encode()).hexdigest(),
    )
