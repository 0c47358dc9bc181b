# int8 weights and activations, calibrated on the samples.
precision: int8
keep_float: []             # names of layers to leave in float
dense_scales: auto         # or per_channel, which is more accurate, or per_tensor, which is the only kind that NNAPI runs
all_integer: false         # true also quantizes the ops that XNNPACK takes only in float; use it for integer-only NPUs
integer_io: false          # true makes the inputs and outputs int8 as well, which Swift cannot pass
