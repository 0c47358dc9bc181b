"""Starts the stages, computes the fingerprints that decide when they rerun, and handles DVC's own files."""
