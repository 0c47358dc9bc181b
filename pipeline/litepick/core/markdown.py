"""Writes Markdown in which a user's text is shown literally, both on GitHub and in MLflow."""

import re
from collections.abc import Iterable, Sequence

from litepick.core.wording import printable

_MARKUP = re.compile(
    r"""
      [\\`*\[\]|~$\#]
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore inside a word is never emphasis
    | ^[-+=] | (?<=:)(?=//)/        # the start of a list or a rule, and a URL that would become a link
    | (?<=www)\.
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub looks for @mentions after it has undone the escapes, so only an invisible character after the @ prevents one.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&ZeroWidthSpace;"})


def escape(text: str) -> str:
    """Returns one line that renders as `text` in a paragraph, a heading, a list item or a table cell."""
    line = _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
    return _NUMBERED.sub(r"\1\\\2", line).translate(_ENTITIES)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Returns a table with no newline at its end. Give the cells as plain text, since they are escaped here."""
    lines = [map(escape, header), ["---"] * len(header), *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
