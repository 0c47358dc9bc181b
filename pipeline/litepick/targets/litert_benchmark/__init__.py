"""Runs LiteRT 2's own `benchmark_model`, which uses CompiledModel.

The flags follow litert/tools/benchmark_litert_model.h.
"""
