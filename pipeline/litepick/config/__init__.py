"""Composes params.yaml and conf/ with Hydra, and validates the result into typed settings."""
