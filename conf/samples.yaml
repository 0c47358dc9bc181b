# How `model.samples` is read. See docs/samples.md.
range: null # the values of black and white pixels, and the bounds of generated inputs, such as [0, 1], [-1, 1], [0, 255]
ranges: {} # a range for each input, by name
image:
  size: null # [height, width], where the model leaves them open
  channels: null # rgb, bgr, rgba or grey; by default as many as the model takes
  resize: null # stretch, crop or pad; null does what a hub model's own processor does, and otherwise stretches
  crop_fraction: null # with crop, the share of each side of the largest centred box that is kept, such as 0.875
  mean: null # one value per channel, which is subtracted after `range` is applied
  std: null # one value per channel, by which the result is then divided
sound:
  rate: null # the samples per second that the model was trained with, if litepick cannot tell
  full_scale: null # the input's value for the loudest sound, if litepick cannot tell: 1, or 32768 for 16-bit integers
label: null # the array or column of labels (a name, or a column number from 0), if litepick cannot tell
header: null # true or false: whether the first row of a table names its columns, if litepick cannot tell
state: null # the inputs that the app feeds from outputs, as {state_in: state_out}, if litepick cannot tell; {} for none
evaluation_rows: 2000 # accuracy is judged on at most this many rows; for a model that writes text, on about this many tokens
calibration_rows: 200 # calibration uses at most this many rows, and at most a third of the set; accuracy is never judged on them
max_megabytes: 256 # fewer rows are kept if they and the model's outputs on them would take more
seed: 0 # the random seed for choosing the rows
