"""Runs models on the host with LiteRT, in child processes, on the plain CPU, XNNPACK and the GPU accelerator."""
