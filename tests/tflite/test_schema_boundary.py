"""import-linter cannot tell LiteRT's schema from its runtime, or one function of a module from another."""

import ast

from litepick.dvc_support.imports import PACKAGE

SCHEMA_NAMES = {"schema_py_generated", "flatbuffer_utils", "as_tree", "pack", "operator_code"}
ADAPTER = "variants/quantize/library.py"


def imported_names(file):
    """Yields each part of each dotted name that the file imports."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                yield from f"{getattr(node, 'module', '')}.{alias.name}".split(".")


def test_outside_tflite_only_the_quantizers_adapter_imports_the_schema_or_its_trees():
    files = (file for file in PACKAGE.rglob("*.py") if not file.is_relative_to(PACKAGE / "tflite"))
    importers = [file for file in files if SCHEMA_NAMES.intersection(imported_names(file))]
    assert importers == [PACKAGE / ADAPTER]
