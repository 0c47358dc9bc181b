# How to load the source model. Its path and samples are in params.yaml.
name: null # the name of the shipped files; null uses the source file's name
signature: null # which signature to use, if a SavedModel or .tflite has several; null uses serving_default
keep_signatures: null # a SavedModel's other signatures to ship in the same file; null keeps all that can be converted
batch: 1 # the batch size, for inputs whose first dimension is open
shapes: {} # the shapes of inputs with other open dimensions, such as {image: [1, 224, 224, 3]}; by default the samples decide
lengths: null # the numbers of tokens that a text model is built for, such as [32, 64, 256]; by default the samples decide
labels: null # a file with one class name per line, or JSON; by default the names come from a .tflite's metadata or the class folders
outputs: {} # the role of each output, by name, if litepick cannot tell: classes, regression, embedding, features, mask, detections or residual
tokenizer: null # the tokenizer.json of a text model; null uses the source's own, if it has one
pooling: null # how the vectors of a text's tokens become one embedding: mean, cls, max, last_token or none; null does what the source states
normalize: null # true scales the embedding to a length of 1; null does what the source states
spectrogram: null # for a model that takes a spectrogram: the library and the calls that made it, as docs/sound.md shows
detector: # how to turn a detector's raw outputs into boxes; see docs/detection.md
  form: null # yolov8, yolov5, end_to_end, detr, detr_sigmoid or list; raw ships the outputs as they are
  boxes: null # the order of a box's numbers: cxcywh, xywh, xyxy or yxyx; null uses the form's own
  units: null # pixels or shares, if the model's values do not show it
  class_count: null # how many classes the model has, if its output's shape is ambiguous and it has no labels
  min_score: null # the loaders' default threshold; null uses 0.25 for YOLO and 0.5 for the others
  max_overlap: null # the IoU above which suppression drops the worse box; null uses 0.7 for yolov8 and 0.45 for yolov5
  max_detections: 100 # the length of the decoded list
max_tokens: null # the most tokens that a generator writes; null is 224 for speech and 128 for text
language: null # the language that a speech model transcribes, such as en; null detects it in each recording
greedy: false # true ships a generator that always takes the likeliest token, although its config asks for sampling, beams or penalties
python: null # the Python of an environment that has the converter: litert-torch for PyTorch, or onnx2tf for ONNX; null uses litepick's own
custom_layers: null # the .py file or module that defines the model's own layers and functions
allow_stored_code: false # true runs Lambda layers and pickles; set it only for a file that you trust
allow_flex: false # true allows TensorFlow ops, for which the app needs the Select TF Ops library
rewrite: true # false ships the graph as converted, even if the delegates refuse parts of it
timeout_s: 1800 # the time limit for each step: loading, converting, running the samples
