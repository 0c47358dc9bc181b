"""How a model that writes text is run, and how fast that was.

Such a model is called a *generator*, and has two entry points. The first, `encode` or `prefill`, reads the sound or the
prompt once. The second, `decode`, writes one token in each call. `decode` must not be the file's first subgraph, for
which Java's Interpreter needs all the inputs in every call.
"""

from litepick.records.base import Record
from litepick.records.names import Evidence
from litepick.records.text import TokenizerFile

ENCODE, PREFILL, DECODE = "encode", "prefill", "decode"  # the signatures

# These are the inputs and the outputs of `decode` that change from one call to the next.
TOKEN, POSITION = "token", "position"
NEXT_TOKEN, LOGITS = "next_token", "logits"


class Decoding(Record):
    """The loop around `decode`.

    Call it with the `position` 0, 1, 2 and so on, and give it its last `next_token` as the `token`. At position 0 the
    token is ignored. Its cache stays inside the runtime, and needs no reset between texts.
    """

    prefix_length: int = 0  # so many tokens come before the text, such as Whisper's language and task
    end_tokens: list[int]  # any of these ends the text, and is not a part of it
    max_tokens: int  # the text is cut off after so many tokens

    @property
    def max_calls(self) -> int:
        return self.prefix_length + self.max_tokens

    def ends_text(self, token: int, position: int) -> bool:
        return position >= self.prefix_length and token in self.end_tokens


class Generation(Decoding, TokenizerFile):
    """`tokenizer` turns the tokens into text, and must leave out the special ones. Its `checks` show that direction."""

    # These inputs of `decode` are set once for each text. Each is the first entry point's output of that name, or else
    # its input of that name.
    context: list[str]
    state_bytes: int = 0  # the size of the context and the cache together
    typical_tokens: int = 0  # the mean length of the source's texts on the samples, with its end token

    @property
    def typical_calls(self) -> int:
        return self.prefix_length + self.typical_tokens


class TimingSpread(Record):
    """What `diff` needs to tell a slowdown from noise. The fields mean the same as those of a `Latency`."""

    low: float | None = None
    high: float | None = None
    best: float | None = None
    yardstick: float | None = None


class GenerationSpeed(Record):
    """The timings of the two entry points, put together for the first step of a chain."""

    first_token_ms: float  # from the input to the text's first token
    tokens_per_second: float  # after the first token
    peak_memory_mb: float | None = None
    measured_on: list[str] = []
    evidence: Evidence = "measured"
    first_token_spread: TimingSpread | None = None
    each_token_spread: TimingSpread | None = None  # that of the time for one later token
