"""Runs in the emulated Python, and uses a bundle as an app does."""

import json
import runpy
import tempfile


def failures(folder):
    """Starts the bundle's own loader with each step as the whole chain, and returns why any step did not start."""
    loader = runpy.run_path(str(folder / "litepick_model.py"))
    manifest = json.loads((folder / "manifest.json").read_bytes())
    plan, reasons = manifest["platforms"]["linux"], []
    for step in (chain := plan["chain"]):
        plan["chain"] = [step]
        (folder / "manifest.json").write_text(json.dumps(manifest))
        with tempfile.TemporaryDirectory() as state:
            try:
                loader["LitepickModel"](folder, state=state).close()
            except loader["LoadError"] as error:
                reasons.append(f"{step['artifact']}: {error}")
    plan["chain"] = chain
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return reasons
