# This machine, through the LiteRT that is installed with litepick.
runner: local
gpu: auto  # auto uses a real GPU if there is one; software also accepts a software GPU, for accuracy only; off uses none
benchmark_model: null  # the path of a benchmark_model build to measure with instead, such as on a Mac for Core ML and Metal
