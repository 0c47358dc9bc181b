"""Shortens the import of large libraries."""

import gc
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports(*, hiding: Iterable[str] = ()) -> Iterator[None]:
    """Keeps the garbage collector away from the many objects that the block's imports make, now and later.

    In the block, the modules in `hiding` seem not to be installed. That keeps a library from loading its optional
    dependencies. Other code can import them afterwards.
    """
    # Importing a name whose entry is None fails.
    hidden = dict.fromkeys(name for name in hiding if name not in sys.modules)
    sys.modules.update(hidden)  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
