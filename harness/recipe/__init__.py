"""Recipe files: schema, loading, overrides and stages. Nothing here reads a data set."""

from importlib.resources import files
from pathlib import Path


def list_installed_recipes() -> dict[str, Path]:
    """Return the path of each installed recipe, by name."""
    paths = Path(str(files("harness_recipes"))).glob("*.yaml")
    return {path.stem: path for path in sorted(paths)}
