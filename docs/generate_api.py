"""Writes docs/api.md from the docstrings of the public names: `python docs/generate_api.py`."""

import re
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]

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
frames and C for classes."""


def format_signature(item: griffe.Object) -> str:
    if item.is_class:
        bases = ", ".join(map(str, item.bases))
        return f"class {item.name}({bases})".removesuffix("()")
    if item.is_function:
        return re.sub(r"\((self|cls)\b(, )?", "(", item.signature(return_type=True))
    annotation = f": {item.annotation}" if item.annotation else ""
    return f"{item.name}{annotation}" + (f" = {item.value}" if item.value else "")


def format_docstring(item: griffe.Object) -> str:
    """Convert the indented entries of `Args:` and `Returns:` sections to Markdown lists."""
    text = item.docstring.value if item.docstring else ""
    text = re.sub(r"^(Args|Returns|Raises):$", r"\1:\n", text, flags=re.MULTILINE)
    text = re.sub(r"^    (\*{0,2}\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^ +", "", text, flags=re.MULTILINE)


def format_members(item: griffe.Object) -> str:
    lines = []
    for name, member in item.members.items():
        is_private = name.startswith(("_", "model_config")) and name not in ("__init__", "__call__")
        is_set_in_constructor = member.labels == {"instance-attribute"} and member.value
        if not (is_private or is_set_in_constructor):
            suffix = " (abstract)" * ("abstractmethod" in member.labels)
            lines.append(f"- `{format_signature(member)}`{suffix}{'<br>' * member.has_docstring}")
            lines += [f"  {line}".rstrip() for line in format_docstring(member).splitlines()]
    return "\n".join(lines)


def list_reexports(module: griffe.Module) -> list[str]:
    """Return the classes and functions that the stub file of `module` imports."""
    return sorted(name for name in module.imports if name[0] != "_" and name != "lazy_loader")


def generate_reference() -> str:
    package = griffe.load("harness", search_paths=[ROOT], extensions=griffe.Extensions())
    paragraphs, documented_paths = [INTRODUCTION], set()
    for module_name, names in NAMES_BY_MODULE.items():
        module = package.modules_collection[module_name]
        paragraphs.append(f"## {module_name}")
        for name in names or module.exports or list_reexports(module):
            item = module[name].final_target if module[name].is_alias else module[name]
            if not item.is_module and item.path not in documented_paths:
                documented_paths.add(item.path)
                paragraphs += [f"### {name}", f"`{format_signature(item)}`", format_docstring(item)]
                paragraphs.append(format_members(item) if item.is_class else "")
    return "\n\n".join(filter(None, paragraphs)) + "\n"


if __name__ == "__main__":
    (ROOT / "docs" / "api.md").write_text(generate_reference(), "utf-8")
