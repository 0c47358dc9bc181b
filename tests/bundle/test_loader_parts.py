"""The Python loader's parts are joined into one sound file."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

from litepick.bundle import loaders
from litepick.bundle.loaders import loader_for
from litepick.bundle.loaders.joining import join_python
from tests.support.projects import REPOSITORY

FIRST_PART = '''"""The whole.

    indented = "example"
"""

import os
from typing import Any

import numpy as np

A: Any = os, np
'''
SECOND_PART = '''"""The second part.

It has more to say.
"""

import os
from typing import TYPE_CHECKING

from litepick.first import (
    A,
)

if TYPE_CHECKING:
    from PIL.Image import Image

# This comment stays.
B: "Image" = os, A
'''
JOINED = '''"""The whole.

    indented = "example"
"""

import os
from typing import Any, TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

A: Any = os, np


# The second part.
#
# It has more to say.

# This comment stays.
B: "Image" = os, A
'''


def defined_names(text):
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            yield from (name.id for name in names if isinstance(name.ctx, ast.Store))


def test_joining_merges_the_imports_and_keeps_the_comments():
    assert join_python([FIRST_PART, SECOND_PART]) == JOINED


def test_every_module_in_the_folder_is_a_part():
    assert sorted(loader_for("linux").parts) == sorted(Path(loaders.python.__file__).parent.glob("*.py"))


def test_no_two_parts_define_the_same_name():
    counts = Counter(defined_names(loader_for("linux").text()))
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_public_names_are_those_that_users_rely_on():
    public = {name for name in defined_names(loader_for("linux").text()) if not name.startswith("_")}
    types = {"LitepickModel", "LoadError", "Skipped", "Label", "Detection", "Box", "Json", "Tensors"}
    assert public == types | {"quantize", "pattern_values", "self_check_miss"}


def test_the_file_imports_only_the_standard_library_litert_numpy_pillow_and_tokenizers():
    modules = set()
    for node in ast.walk(ast.parse(loader_for("linux").text())):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            modules.add("." * node.level + (node.module or ""))
    packages = {module.partition(".")[0] for module in modules}
    assert packages - sys.stdlib_module_names == {"ai_edge_litert", "numpy", "PIL", "tokenizers"}


def test_the_file_has_no_undefined_name_and_no_unused_import():
    ruff = [sys.executable, "-m", "ruff", "check", "--select", "E,F", "--stdin-filename", "litepick_model.py"]
    checked = subprocess.run(ruff, input=loader_for("linux").text(), cwd=REPOSITORY, text=True, capture_output=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
