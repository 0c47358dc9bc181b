# How to load the source model. Its path and samples are in params.yaml.
name: null # of the shipped files; null takes the source file's name
signature: null # of a SavedModel or .tflite that has several; null takes serving_default
keep_signatures: null # a SavedModel's other signatures to ship in the same file; null keeps all that convert
batch: 1 # for inputs whose first dimension is open
shapes: {} # by input name, where other dimensions are open, such as {image: [1, 224, 224, 3]}; else the samples decide
labels: null # a file with one class name per line, or JSON; else a .tflite's metadata or the class folders give them
outputs: {} # roles by output name, if litepick cannot tell: classes, regression, embedding, features, mask, detections or residual
python: null # for a .pt2: the Python of an environment that has litert-torch; null takes litepick's own
custom_layers: null # the .py file or module that defines the model's own layers and functions
allow_stored_code: false # true runs Lambda layers and pickles: only for a file that you trust
allow_flex: false # true allows TensorFlow ops, for which the app needs the Select TF Ops library
rewrite: true # false ships the graph as converted, whatever the delegates refuse of it
timeout_s: 1800 # for each step: loading, converting, running the samples
