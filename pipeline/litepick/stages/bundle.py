"""Writes what dist/ will hold, with the report and the summary for reviewers."""

import json

from litepick.bundle.self_check.memo import Memo
from litepick.bundle.write import write_bundle
from litepick.core import layout
from litepick.core.files import write_atomically
from litepick.dvc_support.handover import read_config
from litepick.records.check import Check
from litepick.records.manifest import Manifest
from litepick.records.measurement import TargetResult
from litepick.records.selection import Selection
from litepick.report.dvc_files import write_dvc_files
from litepick.report.report import as_html
from litepick.report.summary import summarize
from litepick.report.text import as_markdown


def run() -> None:
    config = read_config("bundle")
    results = [TargetResult.read(layout.result_file(key)) for key in config["targets"].values()]
    selection, check = Selection.read(layout.SELECTION), Check.read(layout.CHECK)
    warnings, manifests = [], {}
    if not selection.problems:
        memo = Memo(layout.STATE / "self_checks.json", json.dumps(config["software"]))
        manifest = write_bundle(selection, check, results, layout.SourceFolder(), layout.BUNDLE, memo)
        warnings = manifest.warnings
        manifests = {name: Manifest.read(layout.BUNDLE / path) for name, path in manifest.platform_manifests.items()}
        write_atomically(layout.BUNDLE / layout.FINGERPRINT_NAME, json.dumps(config["fingerprint"], indent=2) + "\n")
    summary = summarize(selection, check, results, warnings, manifests)
    write_atomically(layout.BUNDLE / layout.REPORT_NAME, as_html(summary))
    summary.write(layout.SUMMARY)
    write_atomically(layout.SUMMARY.with_suffix(".md"), as_markdown(summary))
    write_dvc_files(summary, layout.REVIEW)
