"""Decides from the graph which related files are worth building beside a variant."""

from dataclasses import replace

from litepick.config.runtime_names import Version
from litepick.records.artifact import Artifact
from litepick.variants.quantize.composition import NOTABLE_WORK_SHARE, Composition
from litepick.variants.quantize.scheme import DynamicRange, Int8, IntegerOps, Scheme

# A smaller model runs in a fraction of a millisecond, so nobody would notice an accelerator or a finer mix of types.
_MIN_WORK_FOR_EXTRAS = 10**7
# Below this, an inference takes some tens of microseconds, much of which no arithmetic can save.
_MIN_WORK_FOR_HALF_ARITHMETIC = 10**6
_MIN_WEIGHTS_FOR_INT4 = 10**6
_MIN_WEIGHT_SHARE_FOR_INT4 = 0.4  # so that the file shrinks by a fifth


def extra_schemes(scheme: Scheme, composition: Composition, runtime: Version) -> dict[str, Scheme]:
    """Returns the scheme of each extra file, by the suffix of its name.

    Only plain dynamic range and plain int8 get extras. A variant that was tuned for one purpose gets none.
    """
    match scheme:
        case DynamicRange(int4_dense=False):
            return _per_tensor(scheme, composition, runtime) | _int4(scheme, composition, runtime)
        case Int8(integer_ops=IntegerOps.FAST_ON_XNNPACK, search=None):
            return _per_tensor(scheme, composition, runtime) | _dynamic_dense(scheme, composition)
    return {}


def gains_from_half_arithmetic(file: Artifact) -> bool:
    is_large_enough = (file.compute or 0) >= _MIN_WORK_FOR_HALF_ARITHMETIC
    return file.precision == "fp16" and not file.fp16_arithmetic and is_large_enough


def _per_tensor(scheme: DynamicRange | Int8, composition: Composition, runtime: Version) -> dict[str, Scheme]:
    chose_per_channel = scheme.dense_per_channel is None and composition.dense_per_channel(scheme, runtime)
    if chose_per_channel and composition.work >= _MIN_WORK_FOR_EXTRAS:
        return {"per_tensor": replace(scheme, dense_per_channel=False)}
    return {}


def _dynamic_dense(scheme: Int8, composition: Composition) -> dict[str, Scheme]:
    has_both_kinds = min(composition.dense_work_share, composition.convolution_work_share) >= NOTABLE_WORK_SHARE
    if has_both_kinds and composition.work >= _MIN_WORK_FOR_EXTRAS:
        return {"dynamic_dense": replace(scheme, integer_ops=IntegerOps.AROUND_CONVOLUTIONS, dense_per_channel=None)}
    return {}


def _int4(scheme: DynamicRange, composition: Composition, runtime: Version) -> dict[str, Scheme]:
    int4 = replace(scheme, int4_dense=True)
    min_weights = max(_MIN_WEIGHTS_FOR_INT4, _MIN_WEIGHT_SHARE_FOR_INT4 * composition.weight_count)
    is_worthwhile = composition.dense_weight_count >= min_weights and composition.dense_work_share >= NOTABLE_WORK_SHARE
    return {"int4": int4} if is_worthwhile and int4.runs_on(runtime) else {}
