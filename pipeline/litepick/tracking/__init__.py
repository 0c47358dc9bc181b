"""Logs each run to MLflow."""
