"""The program of a `ChildProcess`. It does not import litepick, so it runs in any environment.

Usage: python child_main.py PACKAGE DESCRIPTOR. PACKAGE is a folder whose `__init__.py` defines a class `Host`. Its
modules may import each other with relative imports. Each request is a method of `Host` with its arguments, and each
answer is a pair: a status, and the result or the error's text. Only built-in types are sent, since the NumPy versions
may differ.
"""

import importlib.util
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any


def start_host(package: Path) -> Any:
    spec = importlib.util.spec_from_file_location("litepick_child", package / "__init__.py")
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Host()


def serve(package: Path, pipe: Connection) -> None:
    try:
        host = start_host(package)
    except Exception as error:  # noqa: BLE001 - a broken install can raise anything
        traceback.print_exc()
        pipe.recv()
        pipe.send(("not_installed", f"{type(error).__name__}: {error}"))
        return
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send(("done", getattr(host, method)(*arguments)))
        except Exception as error:  # noqa: BLE001 - the parent turns it into a message
            traceback.print_exc()
            pipe.send(("failed", f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    serve(Path(sys.argv[1]), Connection(int(sys.argv[2])))
