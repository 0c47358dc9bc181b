"""Names every op that the stock runtime lacks. The runtime itself stops at the first."""

from collections.abc import Mapping
from pathlib import Path

from litepick.core.errors import ModelError
from litepick.core.wording import listed
from litepick.tflite.reader import read_graph
from litepick.tflite.session import runtime_has

_CUSTOM_OPS_OF_THE_RUNTIME = {"TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc", "NumericVerify"}
CUSTOM_OPS_OF_XNNPACK = {"Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D"}
# Advice for an op that has the key in its name.
_ADVICE = {
    "HashBucket": "Hash in the app and take the bucket as an input, or use an IntegerLookup with a vocabulary",
    "Random": "Draw nothing at inference (a sampling layer can return its mean), or take the noise as an input",
    "NonMaxSuppression": "Use tf.image.combined_non_max_suppression with constant sizes, or suppress in the app",
}


def require_ops(
    model: Path, label: str, *, allow_flex: bool, layers: Mapping[str, list[str]] | None = None
) -> list[str]:
    """Returns the Flex ops, or raises `ModelError`. This runs native code, so call it in a `Worker`.

    `layers` names the source's layers that use each TensorFlow op, since a converted file may have lost those names.
    """
    nodes = list(read_graph(model).all_nodes())
    flex = sorted({node.op for node in nodes if node.is_flex})
    custom = {node.op for node in nodes if node.is_custom and not node.is_flex}
    builtin = {(node.op, node.version) for node in nodes if not node.is_custom}
    unknown = sorted(custom - _CUSTOM_OPS_OF_THE_RUNTIME - CUSTOM_OPS_OF_XNNPACK)
    missing = unknown + [f"{op} version {version}" for op, version in sorted(builtin) if not runtime_has(op, version)]

    def where(ops: list[str]) -> str:
        if layers is None:
            layer_names = [node.layer for node in nodes if node.op in ops and node.layer]
        else:
            layer_names = [layer for op in ops for layer in layers.get(op.removeprefix("Flex"), ())]
        return f", in {listed(map(repr, dict.fromkeys(layer_names)))}" if layer_names else ""

    def advice_for(ops: list[str]) -> str:
        special = (advice for word, advice in _ADVICE.items() if any(word in op for op in ops))
        return next(special, "Write that part with other ops, or move it into the app")

    problems = []
    if missing:
        advice = advice_for(unknown) if unknown else "Export it with an older converter"
        problems.append(f"ops that LiteRT does not have: {', '.join(missing)}{where(unknown)}. {advice}.")
    if flex and not allow_flex:
        problems.append(
            f"Flex ops: {', '.join(flex)}{where(flex)}. {advice_for(flex)}. Otherwise set model.allow_flex=true, "
            "and link the Select TF Ops library into the app."
        )
    if problems:
        raise ModelError(f"{label} needs {' It also needs '.join(problems)}")
    return flex
