"""Reads protocol buffers with a schema given as text.

LiteRT's generated modules cannot share a process with TensorFlow's copies of them, which a user's code may import.
"""

from functools import cache
from typing import Any


def parse(schema: str, message: str, data: bytes) -> Any:
    """Returns the parsed message, or None if `data` is not one. `schema` is a `FileDescriptorProto` as text."""
    from google.protobuf.message import DecodeError

    try:
        return _classes(schema)[message].FromString(data)
    except DecodeError:
        return None


@cache
def _classes(schema: str) -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    return message_factory.GetMessages([text_format.Parse(schema, descriptor_pb2.FileDescriptorProto())])
