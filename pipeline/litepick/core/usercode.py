"""Loads Python that the user names in the settings, as `path/to/file.py:name` or `package.module:name`."""

import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from litepick.core.errors import ConfigError, suggest


def locate(reference: str) -> Path:
    """Returns the module's file, without importing the module or its packages."""
    module = reference.partition(":")[0]
    if module.endswith(".py"):
        if not Path(module).is_file():
            raise ConfigError(f"{module} does not exist. Give its path from the project folder.")
        return Path(module)
    search, spec = [str(Path.cwd()), *sys.path], None
    for part in module.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, search)
        search = list(spec.submodule_search_locations or []) if spec else []
    if spec is None or spec.origin is None:
        raise ConfigError(f"There is no module {module!r}. Install it, or give the path of its .py file.")
    return Path(spec.origin)


def load_module(reference: str) -> ModuleType:
    file = locate(reference)
    name = reference.partition(":")[0]
    by_path = name.endswith(".py")
    folder = str(file.resolve().parent if by_path else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    # Write no bytecode. Python would reuse it after an edit that keeps the file's size and falls in the same second.
    wrote_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return _run_file(file) if by_path else importlib.import_module(name)
    except Exception as error:
        raise ConfigError(f"Importing {name} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = wrote_no_bytecode


def load_function(reference: str) -> Callable[..., Any]:
    module_name, _, name = reference.partition(":")
    if not name:
        raise ConfigError(f"{reference!r} names no function. Write it as {reference.rstrip(':')}:function.")
    module = load_module(reference)
    functions = [key for key, value in vars(module).items() if callable(value)]
    if name not in functions:
        raise ConfigError(f"{module_name} has no function {name!r}. {suggest(name, functions)}")
    return cast(Callable[..., Any], getattr(module, name))


def _run_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(file.stem, module)
    spec.loader.exec_module(module)
    return module
