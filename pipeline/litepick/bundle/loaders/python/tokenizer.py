"""The tokenizer. Its library is imported late, so that only a model that reads or writes text needs it."""

import hashlib
from pathlib import Path

from litepick.bundle.loaders.python import Json, LoadError

_USE_THE_SAME_RELEASE = "Install the release of tokenizers that litepick used."


class _Tokenizer:
    """Opens the bundle's tokenizer, and checks its hash and what it gives for the manifest's test sentences."""

    def __init__(self, folder: Path, model: Json) -> None:
        text, generation = model.get("text") or {}, model.get("generation") or {}
        content = _tokenizer_content(folder, text or generation)

        from tokenizers import Tokenizer

        self._library = Tokenizer.from_buffer(content)
        self._library.no_padding()
        self._library.no_truncation()
        for check in text.get("checks", []):
            if (ids := self.encode(check["text"])) != check["ids"]:
                raise LoadError(
                    f"The tokenizer turns {check['text']!r} into {ids}, and the model needs {check['ids']}. "
                    + _USE_THE_SAME_RELEASE
                )
        for check in generation.get("checks", []):
            if (sentence := self.decode(check["ids"])) != check["text"]:
                raise LoadError(
                    f"The tokenizer turns {check['ids']} into {sentence!r}, and the model means {check['text']!r}. "
                    + _USE_THE_SAME_RELEASE
                )

    def encode(self, text: str) -> list[int]:
        return list(self._library.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: list[int]) -> str:
        return str(self._library.decode(ids, skip_special_tokens=True))


def _tokenizer_content(folder: Path, described: Json) -> bytes:
    file: Path = folder / described["tokenizer"]
    try:
        content = file.read_bytes()
    except OSError as error:
        raise LoadError(f"Cannot read the tokenizer {file}: {error.strerror}. Copy the whole folder.") from error
    # Git may have changed the file's line ends.
    hashes = (hashlib.sha256(form).hexdigest() for form in (content, content.replace(b"\r\n", b"\n")))
    if described["sha256"] not in hashes:
        raise LoadError(f"{file} does not have the manifest's hash. Use the tokenizer that came with the model.")
    return content
