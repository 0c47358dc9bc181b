"""The zip of label files and the like that may follow the model in a .tflite file."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO

from litepick.core.errors import ModelError

MAX_ATTACHMENTS_BYTES = 256 * 2**20
# A zip ends with a record of 22 bytes, which a comment of up to 64 kB may follow.
_END_RECORD, _MAX_END_BYTES = b"PK\x05\x06", 22 + 2**16
# zipfile raises a RuntimeError for an entry whose header claims encryption or an unknown kind of compression.
_SIGNS_OF_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def read_attachments(model: memoryview) -> dict[str, bytes]:
    """Returns the attached files by name. Most models have none."""
    # Opening the zip copies the whole model, so first look at whether its end could be that of a zip.
    if _END_RECORD not in bytes(model[-_MAX_END_BYTES:]):
        return {}
    try:
        archive = zipfile.ZipFile(io.BytesIO(model))
    except zipfile.BadZipFile:
        return {}
    except _SIGNS_OF_DAMAGE as error:
        raise _damaged(error) from error
    with archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_ATTACHMENTS_BYTES:
            raise ModelError(
                f"The files packed into the model are over the limit of {MAX_ATTACHMENTS_BYTES >> 20} MB. "
                "Ship them beside it."
            )
        try:
            return {name: archive.read(name) for name in archive.namelist()}
        except _SIGNS_OF_DAMAGE as error:
            raise _damaged(error) from error


def _damaged(error: Exception) -> ModelError:
    reason = str(error) or "one of them is cut off"  # an EOFError has no message
    return ModelError(f"The files packed into the model are damaged ({reason}). Export it again.")


def append_attachments(file: IO[bytes], attachments: Mapping[str, bytes]) -> None:
    """Writes the zip after the model, which `file` holds already."""
    if attachments:
        with zipfile.ZipFile(file, "a") as archive:
            for name, content in attachments.items():
                # A default ZipInfo stores the file uncompressed, as metadata readers on phones require. It also has a
                # fixed date, so the same files always give the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content)
