"""The verdict of a comparison of outputs, with its numbers."""

import math
from typing import Literal

from litepick.core.wording import percent
from litepick.records.base import Record
from litepick.records.roles import RoleName

Z_95 = 1.96


def class_title(index: int, name: str | None) -> str:
    return f"class {index} {name!r}" if name else f"class {index}"


class ClassFigures(Record):
    """How a file does on one class."""

    output: str
    index: int
    name: str | None = None
    rows: int  # how many rows show the class
    # The share that the file finds of the class's rows. The labels say which rows those are, or else the source does.
    recall: float
    source_recall: float | None = None  # None without labels
    # `unclear`: it does worse than the limit allows, but on so few rows that chance could explain it.
    verdict: Literal["kept", "unclear", "lost"] = "kept"

    @property
    def title(self) -> str:
        return class_title(self.index, self.name)

    @property
    def summary(self) -> str:
        return f"{self.title}, {percent(self.recall)} of {self.rows:,} rows"

    def recall_interval(self, z: float = Z_95) -> tuple[float, float]:
        """Returns the Wilson score interval of the recall, by default at 95% confidence."""
        if not self.rows:
            return 0, 1
        recall, prior = self.recall, z**2 / self.rows
        margin = math.sqrt(prior * abs(recall * (1 - recall)) + prior**2 / 4)
        return (recall + prior / 2 - margin) / (1 + prior), (recall + prior / 2 + margin) / (1 + prior)


class WorstRows(Record):
    """The rows on which a file is furthest from the source, by the measure of one role."""

    output: str
    role: RoleName
    rows: list[int]  # their numbers in the entry point's `evaluation` folder, the worst first
    errors: list[float]


class Accuracy(Record):
    status: Literal["passed", "failed", "not_checked"]
    detail: str
    samples: Literal["real", "generated"] = "real"
    rows: int = 0
    top1: float | None = None
    source_top1: float | None = None
    map: float | None = None  # COCO's mean average precision on the annotations
    source_map: float | None = None
    map_against_source: float | None = None  # the same measure, with the source's confident boxes as the annotations
    agreement: float | None = None  # the share of the top-1 answers that are the same as the reference's
    metric: float | None = None  # the user's own metric, or else R² on labels that are not a single class
    source_metric: float | None = None
    higher_is_better: bool = True  # applies to `metric`
    error: float | None = None  # the worst output's error, relative to the reference's spread
    channel_error: float | None = None  # the worst channel's error, relative to that channel's own spread
    non_finite: int = 0
    pushed_rows: int = 0  # how many rows beyond the samples' range were run; 0 if the inputs are bounded, as pixels are
    score_error: float | None = None  # the mean change of a probability, in the band of scores where it is largest
    regression_error: float | None = None  # relative to the spread that no single input value predicts
    label_error: float | None = None  # a regression's mean absolute error; `metric` is then its R²
    source_label_error: float | None = None
    # The class that made the file fail, or else the class whose recall is most surely low.
    worst_class: ClassFigures | None = None
    classes: list[ClassFigures] = []
    worst_rows: list[WorstRows] = []
    cosine: float | None = None  # the mean cosine between an embedding and the source's
    neighbour_recall: float | None = None  # the share of each sample's 5 nearest neighbours that an embedding keeps
    # These are a generator's. Its `agreement` is the share of sentences with no clear mistake, and its `score_error` is
    # the share of a token's probability that moves.
    same_texts: float | None = None  # the share of the texts that are exactly the source's
    word_error: float | None = None  # the word error rate against the labels
    source_word_error: float | None = None
    word_error_against_source: float | None = None
    # For a file that failed, the values of the accuracy settings with which it would pass. Empty if none are known.
    passes_with: dict[str, float] = {}
    warnings: list[str] = []  # shown to the user if this file ships
