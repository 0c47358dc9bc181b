"""Keeps credentials out of all that litepick prints or stores, and this machine's folders out of what it shares."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HIDDEN = "***"
_SECRET_WORD = r"(?:passw(?:or)?d|pwd|secret|token|api[-_]?key|access[-_]?key|credentials?|authorization)"
_SECRET_NAME = re.compile(rf"(?:^|[-_.]){_SECRET_WORD}(?:$|[-_.])", re.IGNORECASE)
# Over HTTP a lone user can be a token. Over ssh it is only a name.
_URL_USER = re.compile(r"(?<=://)(?:(?<!ssh://)|(?=[^/\s@]*:))[^/\s]+(?=@)")
_ASSIGNED = re.compile(
    rf"((?:{_SECRET_WORD}|[?&]sig(?:nature)?)=|--[\w-]{{0,40}}{_SECRET_WORD} +|Bearer +)[^\s&'\"]+",
    re.IGNORECASE,
)
# Shorter values, such as "1" or "true", would blank out ordinary words.
_MIN_SECRET = 8
# Not Android's folders, which a message about a phone needs.
_FOLDERS = re.compile(r"(?<![\w:/.~])(/(?!data/|system/|vendor/)[^\s/]+/)(?:[^\s/]+/)*")


def redact(text: str) -> str:
    """Hides a URL's user and password, `token=...` and its like, and secret environment variables' values."""
    for name, value in os.environ.items():
        if len(value) >= _MIN_SECRET and value in text and _names_a_secret(name):
            text = text.replace(value, HIDDEN)
    return _ASSIGNED.sub(rf"\1{HIDDEN}", _URL_USER.sub(HIDDEN, text))


def scrub(text: str, command: Sequence[str] = ()) -> str:
    """`redact`, and this machine's paths start at `.` or `~`, or else keep only their last part.

    `command` is the one that printed the text: out of context, nothing marks an echoed argument as a credential.
    """
    for word, shown in zip(command, redact_tree(list(command)), strict=True):
        if word != shown and (secret := word.partition("=")[2] if word.startswith("-") else word):
            text = text.replace(secret, HIDDEN)
    for folder, short in ((Path.cwd(), "."), (Path.home(), "~")):
        if folder != folder.parent:
            text = re.sub(rf"(?<![\w./]){re.escape(str(folder))}(?![\w-])", short, text)
    # A layer's name can look like a path, as in /encoder/conv1/Conv.
    return _FOLDERS.sub(lambda found: "" if os.path.isdir(found[1]) else found[0], redact(text))  # noqa: PTH112


def redact_tree(value: Any) -> Any:
    """`redact` for JSON data. It also hides what follows a secret's name in a mapping or a command line."""
    if isinstance(value, dict):
        return {
            key: HIDDEN if isinstance(item, str) and _names_a_secret(key) else redact_tree(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            HIDDEN if _is_secret_flag(before) else redact_tree(item)
            for before, item in zip([None, *value], value, strict=False)
        ]
    return redact(value) if isinstance(value, str) else value


def _names_a_secret(name: object) -> bool:
    # PWD and OLDPWD are the shell's working folders.
    return name != "PWD" and bool(_SECRET_NAME.search(str(name)))


def _is_secret_flag(word: object) -> bool:
    return isinstance(word, str) and word.startswith("-") and "=" not in word and _names_a_secret(word)
