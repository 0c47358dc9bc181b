"""Compares two manifests, as the gate for a pull request. Start at `manifests.py`; docs/diff.md has the rules."""
