"""Hides credentials in everything that litepick prints or stores, and local folders in everything that it shares."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HIDDEN = "***"
_SECRET_WORD = r"(?:passw(?:or)?d|pwd|secret|token|api[-_]?key|access[-_]?key|credentials?|authorization)"
_SECRET_NAME = re.compile(rf"(?:^|[-_.]){_SECRET_WORD}(?:$|[-_.])", re.IGNORECASE)
# In an HTTP URL, a user name without a password can be a token. In an ssh URL it is only a name, and stays.
_URL_USER = re.compile(r"(?<=://)(?:(?<!ssh://)|(?=[^/\s@]*:))[^/\s]+(?=@)")
_ASSIGNED = re.compile(
    rf"((?:{_SECRET_WORD}|[?&]sig(?:nature)?)=|--[\w-]{{0,40}}{_SECRET_WORD} +|Bearer +)[^\s&'\"]+",
    re.IGNORECASE,
)
# Shorter values, such as "1" or "true", would blank out ordinary words.
_MIN_SECRET_LENGTH = 8
# Matches the folders of an absolute path. Android's folders stay, because a message about a phone needs them.
_FOLDERS = re.compile(r"(?<![\w:/.~])(/(?!data/|system/|vendor/)[^\s/]+/)(?:[^\s/]+/)*")


def redact(text: str) -> str:
    """Hides a URL's user and password, assignments such as `token=...`, and secrets from the environment."""
    for name, value in os.environ.items():
        if len(value) >= _MIN_SECRET_LENGTH and value in text and _names_a_secret(name):
            text = text.replace(value, HIDDEN)
    return _ASSIGNED.sub(rf"\1{HIDDEN}", _URL_USER.sub(HIDDEN, text))


def scrub(text: str, command: Sequence[str] = ()) -> str:
    """Hides credentials as `redact` does, and also this machine's folders.

    A path in the project or in the home folder is made to start with `.` or `~`. Any other keeps only its last part.
    `command` is the command that printed the text. Its secret arguments are hidden too, since the text may repeat one
    with nothing around it that marks it as a credential.
    """
    for word, redacted in zip(command, redact_tree(list(command)), strict=True):
        if word != redacted and (secret := word.partition("=")[2] if word.startswith("-") else word):
            text = text.replace(secret, HIDDEN)
    for folder, short in ((Path.cwd(), "."), (Path.home(), "~")):
        if folder != folder.parent:
            text = re.sub(rf"(?<![\w./]){re.escape(str(folder))}(?![\w-])", short, text)
    # The first folder must exist, because a layer's name can look like a path, as in /encoder/conv1/Conv.
    return _FOLDERS.sub(lambda match: "" if os.path.isdir(match[1]) else match[0], redact(text))  # noqa: PTH112


def redact_tree(value: Any) -> Any:
    """Applies `redact` to JSON data. It also hides the value of a key or a command-line flag with a secret's name."""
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
