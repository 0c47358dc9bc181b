"""The accuracy gate. docs/accuracy.md gives the method and the reasons for it."""

from litepick.accuracy.delegate import judge_delegate
from litepick.accuracy.gate import judge
from litepick.accuracy.variant import judge_file, judge_variant
from litepick.accuracy.warnings import sample_warnings

__all__ = ["judge", "judge_delegate", "judge_file", "judge_variant", "sample_warnings"]
