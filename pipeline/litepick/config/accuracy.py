"""conf/accuracy.yaml: how far a variant's outputs may differ from the source's, and a delegate's from the CPU's."""

from pathlib import Path

from pydantic import PositiveFloat

from litepick.config.base import Settings, Share
from litepick.core.usercode import locate


class AccuracySettings(Settings):
    """docs/accuracy.md defines each limit. A limit of None turns its check off."""

    min_relative_score: Share | None = 0.98
    min_agreement: Share | None = 0.95
    max_score_error: PositiveFloat | None = 0.1
    max_regression_error: PositiveFloat | None = 0.02
    min_cosine: Share | None = 0.98
    min_neighbour_recall: Share | None = 0.85
    min_map_against_source: Share | None = 0.9
    max_word_error_increase: Share | None = 0.01
    max_changed_words: PositiveFloat | None = 0.1
    max_error: PositiveFloat | None = 0.2
    max_channel_error: PositiveFloat | None = 0.5
    max_fp32_error: PositiveFloat | None = 0.001
    max_fp16_error: PositiveFloat | None = 0.05
    max_delegate_error: PositiveFloat | None = 0.35
    metric: str | None = None  # the user's own function, as `module:function`
    higher_is_better: bool = True  # whether a higher value of `metric` means a better model

    def watched_files(self) -> list[Path]:
        return [locate(self.metric)] if self.metric else []
