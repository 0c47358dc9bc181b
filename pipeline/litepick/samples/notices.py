"""The warnings that a reader of samples can give.

They go into the manifest, the report and MLflow, so each is a fixed sentence that takes only a count. Names of files,
columns and arrays are a notice's `details`, which reach only the terminal and the stage's log.
"""

from enum import Enum
from typing import NamedTuple

from litepick.core.wording import listed

_NAMED_IN_THE_LOG = "build/logs/convert.log names them."
_IF_LABELS = "If the labels are among them, set samples.label."
_MAX_DETAILS = 20


class Finding(Enum):
    UNUSED_ARRAYS = f"litepick did not use {{count:,}} of the samples' arrays. {_NAMED_IN_THE_LOG} {_IF_LABELS}"
    UNUSED_COLUMNS = f"litepick did not use {{count:,}} of the table's columns. {_NAMED_IN_THE_LOG} {_IF_LABELS}"
    UNUSED_TEXTS = (
        "The loaders will take a single text, and litepick did not use {count:,} of the table's columns of texts. "
        f"{_NAMED_IN_THE_LOG} If the model takes a pair, name its columns `text` and `text_pair`."
    )
    LABELS_IN_TEXTS = (
        "The texts seem to end in their labels, which the model would read too. If they do, put a header above them "
        "with the file's own separator, such as `text;label`."
    )
    DOUBTFUL_HEADER = (
        "Left out {count:,} of the lines as a header. If the first line is a sample, set samples.header=false. "
        "If it is a header, samples.header=true leaves out this warning."
    )
    COUNTING_COLUMN = "The first column of the table rises by one in each row, and is fed to the model too."
    UNREADABLE_PICTURES = f"Left out {{count:,}} of the pictures as unreadable. {_NAMED_IN_THE_LOG}"
    LOOSE_PICTURES = f"Left out {{count:,}} of the pictures for lying in no class folder. {_NAMED_IN_THE_LOG}"
    UNREADABLE_SOUNDS = f"Left out {{count:,}} of the sound files as unreadable. {_NAMED_IN_THE_LOG}"
    LOOSE_SOUNDS = f"Left out {{count:,}} of the sound files for lying in no class folder. {_NAMED_IN_THE_LOG}"
    SHORTENED_SOUNDS = f"Cut the end off {{count:,}} of the clips, as the loaders will. {_NAMED_IN_THE_LOG}"
    LONG_RECORDINGS = (
        "Only the start of {count:,} of the recordings is judged, without a transcript, since they are longer than the "
        f"model's window. {_NAMED_IN_THE_LOG}"
    )
    UNTRANSCRIBED_SOUNDS = f"Found no transcript for {{count:,}} of the recordings. {_NAMED_IN_THE_LOG}"
    LONG_PROMPTS = (
        "Cut {count:,} of the prompts short, which the loaders would refuse as too long. To take them whole, raise the "
        "length of input_ids in model.shapes."
    )
    UNANNOTATED_PICTURES = f"Left out {{count:,}} of the pictures, which no annotations list. {_NAMED_IN_THE_LOG}"
    ABSENT_PICTURES = f"The folder lacks {{count:,}} of the pictures that the annotations list. {_NAMED_IN_THE_LOG}"
    ENDLESS_FUNCTION = "The samples function did not end, so the samples come from its first {count:,}."


class Notice(NamedTuple):
    finding: Finding
    number: int = 0
    details: tuple[str, ...] = ()

    @property
    def public(self) -> str:
        return self.finding.value.format(count=self.number)

    @property
    def private(self) -> str:
        """The sentence with the names in it. It is only for the terminal and the log."""
        if not self.details:
            return self.public
        return self.public.replace(f". {_NAMED_IN_THE_LOG}", f": {listed(self.details, _MAX_DETAILS)}.")
