# The choices. conf/ holds the definitions that they name, and every other setting.
model:
  path: models/digits.keras # .keras, .h5, a SavedModel folder, .pt2, .onnx, .tflite, hf:NAME or an MLflow model URI
  samples: models/digits.npz # an .npz (inputs by name or `x`, labels in `y`), CSV, pictures or a function; may be null
variants: [fp32, fp16, dynamic, int8, int8_mixed] # conf/variant/
coreml: [mlmodel] # conf/coreml/
targets: [host] # conf/target/
platforms: [android, ios] # planned for even when no target is one
policy: fastest # conf/policy/
measure: full # conf/measure/
overrides: [] # any Hydra override, such as policy.budget_ms=16
