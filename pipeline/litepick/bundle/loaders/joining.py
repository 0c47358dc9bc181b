"""Joins the texts of a loader's parts into the text of one source file."""

import ast
import sys
from collections import defaultdict


def join_kotlin_or_swift(parts: list[str]) -> str:
    """The imports of all parts are gathered at the place where the first part has its own."""
    lines = "\n".join(parts).splitlines()
    imports = {line for line in lines if line.startswith("import ")}
    first_import = min(map(lines.index, imports))
    code = [line for line in lines[first_import:] if line not in imports]
    return "\n".join([*lines[:first_import], *sorted(imports), *code, ""]).replace("\n\n\n", "\n\n")


def join_python(parts: list[str]) -> str:
    """Joins Python modules that each consist of a docstring, then imports, then code.

    The first part's docstring becomes the file's, and each other docstring becomes a comment above its part's code.
    Imports of litepick are dropped, because they can only name other parts. All other imports are merged at the top.
    """
    modules = [ast.parse(part) for part in parts]
    imports: list[ast.stmt] = []
    sections: list[str] = []
    for part, module in zip(parts, modules, strict=True):
        own_imports = [statement for statement in module.body if _is_import(statement)]
        imports += own_imports
        section = "\n".join(part.splitlines()[own_imports[-1].end_lineno :]).strip()
        if sections:
            comment = "\n".join(f"# {line}".rstrip() for line in _docstring(module).splitlines())
            section = f"{comment}\n\n{section}"
        sections.append(section)
    return f'"""{_docstring(modules[0])}\n"""\n\n{_merged_imports(imports)}\n\n' + "\n\n\n".join(sections) + "\n"


def _docstring(module: ast.Module) -> str:
    return (ast.get_docstring(module, clean=False) or "").strip()


def _is_import(statement: ast.stmt) -> bool:
    """An `if TYPE_CHECKING:` block counts as an import."""
    if isinstance(statement, ast.If):
        return ast.unparse(statement.test) == "TYPE_CHECKING"
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _merged_imports(statements: list[ast.stmt]) -> str:
    """Returns three groups of lines: the standard library, other libraries, and the `if TYPE_CHECKING:` blocks."""
    modules: set[str] = set()
    names_by_module: dict[str, set[str]] = defaultdict(set)
    type_checking_blocks: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.Import):
            modules.update(map(ast.unparse, statement.names))
        elif isinstance(statement, ast.ImportFrom):
            names_by_module[statement.module or ""].update(map(ast.unparse, statement.names))
        else:
            type_checking_blocks.add(ast.unparse(statement))

    lines = [f"import {module}" for module in sorted(modules)]
    lines += [f"from {module} import {', '.join(sorted(names))}" for module, names in sorted(names_by_module.items())]
    standard, third_party = [], []
    for line in lines:
        package = line.split()[1].partition(".")[0]
        if package in sys.stdlib_module_names:
            standard.append(line)
        elif package != "litepick":
            third_party.append(line)
    return "\n\n".join("\n".join(group) for group in (standard, third_party, sorted(type_checking_blocks)))
