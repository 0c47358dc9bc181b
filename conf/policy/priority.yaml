# Uses the delegates in a fixed order, measured or not. An accelerator that is measured slower than the CPU is still left out.
name: priority
order: [npu, nnapi, coreml, metal, gpu, xnnpack, cpu] # each platform takes the delegates that it has
budget_ms: null # fail unless the first step is this fast
budget_load_ms: null # like budget_ms, these four limits apply to the first step of a chain
budget_memory_mb: null
budget_size_mb: null # the model file; litepick searches for the most accurate file that fits. See docs/size.md
budget_download_mb: null # the same file compressed, as an app store sends it
precision: any # fp32 rules out half-precision arithmetic, and quantized or fp16 weights
min_coverage: 0.8 # an accelerator that takes a smaller share of the nodes is not used
tie_share: 0.05 # a gap in latency below this share is a tie, and so is a gap within the noise
tie_ms: 0.001 # a gap of fewer milliseconds than this is also a tie
variant: null # ship this variant, such as int8; the run fails if it did not pass
max_files: 1 # the most .tflite files to ship for each platform
trials: true # list the steps that a loader's `tune` may time
coreml_native_first: false # true makes the converted Core ML model the first step, whether or not it was measured
native_api: false # true if the app uses the C or C++ API, which has XNNPACK's allow_fp16 option
allow_unchecked: false # consider files whose accuracy could not be checked
class_by: [soc_model] # how phones are grouped into classes: any of soc_model, manufacturer, model, api_level
deny: [] # keep a delegate off some devices, such as {delegate: nnapi, manufacturer: Huawei}
require_targets: [] # fail unless these targets were measured

# Settings for one platform alone, such as {name: priority}. Any setting above except require_targets can go here.
android: {}
ios: {}
linux: {}
macos: {}
