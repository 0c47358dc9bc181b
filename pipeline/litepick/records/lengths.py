"""The shorter signatures of a text model, which spare a short text the cost of its padding."""

from collections.abc import Collection

from litepick.records.base import Record


class Length(Record):
    tokens: int
    signature: str


class Lengths(Record):
    """Each shorter signature takes the first `tokens` values of every input, and has the main signature's outputs.

    A text ends at the last value of `input` that is not `padding`. Any signature with room for it gives the same
    answer, so a loader takes the shortest one. Inputs that hold only padding go to the main signature, since attention
    with nothing to attend to depends on the length.
    """

    input: str
    padding: int
    shorter: list[Length]  # the shortest first
    typical_tokens: int  # the length that the median sample runs at, which may be the main signature's

    def are_among(self, signatures: Collection[str]) -> bool:
        """Whether a file with these signatures has the shorter ones."""
        return all(length.signature in signatures for length in self.shorter)

    def shortest_for(self, tokens: int) -> Length | None:
        """Returns the shortest length with room for so many tokens, or None for the main signature."""
        return next((length for length in self.shorter if 0 < tokens <= length.tokens), None)
