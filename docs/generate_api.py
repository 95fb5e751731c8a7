"""Writes docs/api.md from the docstrings of the public names: `python docs/generate_api.py`.

It parses the source instead of importing it, because only the source has attribute docstrings.
"""

import ast
import copy
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
API_PATH = ROOT / "docs" / "api.md"

NAMES_BY_MODULE = {
    "harness": None,
    "harness.inference.base": ["BaseDetector"],
    "harness.testing": ["check_plugin"],
    "harness.runtime": ["tune_process", "place", "predict", "precision_name"],
    "harness.layers": None,
    "harness.scoring": None,
    "harness.tables": None,
}
"""None stands for the module's `__all__`."""

INTRODUCTION = """\
# API reference

`python docs/generate_api.py` generates this page from the docstrings. [Python](python.md) and
[Writing plugins](plugins.md) show the API in use.

Shapes use B for the windows in a batch, T for feature frames, F for frequency bins, K for output
frames and C for classes.
"""
PUBLIC_SPECIAL_METHODS = ("__init__", "__call__")

Definition = tuple[ast.stmt, str]
"""A statement that defines a name, and its docstring."""


@cache
def parse_module(module_name: str) -> ast.Module:
    path = ROOT.joinpath(*module_name.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(path.read_bytes())


def list_definitions(body: list[ast.stmt]) -> Iterator[tuple[str, Definition]]:
    for node, next_node in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, (node, ast.get_docstring(node) or "")
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            docstring = ast.get_docstring(ast.Module([next_node], [])) if next_node else None
            yield ast.unparse(target), (node, docstring or "")


def find_definition(module_name: str, name: str) -> Definition:
    """Return the definition of `name`, following the imports of `module_name`."""
    module = parse_module(module_name)
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom) and any(alias.name == name for alias in node.names):
            return find_definition(node.module or "", name)
    return dict(list_definitions(module.body))[name]


def format_signature(node: ast.stmt) -> str:
    """Return the code of a definition without its body, its decorators and `self`."""
    if isinstance(node, ast.ClassDef):
        bases = ", ".join(map(ast.unparse, node.bases))
        return f"class {node.name}({bases})" if bases else f"class {node.name}"
    if not isinstance(node, ast.FunctionDef):
        return ast.unparse(node)
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    if "property" in " ".join(map(ast.unparse, node.decorator_list)):
        return node.name + returns.replace(" ->", ":", 1)
    arguments = copy.copy(node.args)
    arguments.args = [
        argument for argument in arguments.args if argument.arg not in ("self", "cls")
    ]
    return f"{node.name}({ast.unparse(arguments)}){returns}"


def format_docstring(docstring: str) -> str:
    """Convert the indented entries of `Args:` and `Returns:` sections to Markdown lists."""
    docstring = re.sub(r"^(Args|Returns|Raises):$", r"\1:\n", docstring, flags=re.MULTILINE)
    docstring = re.sub(r"^    (\*{0,2}\w+): ", r"- `\1`: ", docstring, flags=re.MULTILINE)
    return re.sub(r"^ +", "", docstring, flags=re.MULTILINE)


def format_member(node: ast.stmt, docstring: str) -> str:
    decorators = map(ast.unparse, getattr(node, "decorator_list", []))
    suffix = " (abstract)" if "abstractmethod" in decorators else ""
    lines = [f"- `{format_signature(node)}`{suffix}{'<br>' if docstring else ''}"]
    lines += [f"  {line}".rstrip() for line in format_docstring(docstring).splitlines()]
    return "\n".join(lines)


def format_definition(name: str, node: ast.stmt, docstring: str) -> list[str]:
    paragraphs = [f"### {name}", f"`{format_signature(node)}`", format_docstring(docstring)]
    if isinstance(node, ast.ClassDef):
        members = [
            format_member(*definition)
            for member_name, definition in list_definitions(node.body)
            if member_name in PUBLIC_SPECIAL_METHODS
            or not member_name.startswith(("_", "model_config"))
        ]
        paragraphs.append("\n".join(members))
    return [paragraph for paragraph in paragraphs if paragraph]


def generate_reference() -> str:
    paragraphs = [INTRODUCTION.strip()]
    documented = set()
    for module_name, names in NAMES_BY_MODULE.items():
        paragraphs.append(f"## {module_name}")
        if names is None:
            assignment, _ = find_definition(module_name, "__all__")
            names = ast.literal_eval(assignment.value)
        for name in names:
            node, docstring = find_definition(module_name, name)
            if node not in documented:
                paragraphs += format_definition(name, node, docstring)
                documented.add(node)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    API_PATH.write_text(generate_reference(), "utf-8")
