"""Asks a machine about its hardware, temperature and battery."""
