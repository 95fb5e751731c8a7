"""`harness.list_plugins`: describe the installed plugins."""

import logging
from collections.abc import Sequence
from typing import Any

from harness.errors import HarnessError, format_suggestion
from harness.registry import PluginSource, Registry
from harness.registry.hookspecs import KINDS


def list_plugins(
    kind: str | None = None, *, plugins: Sequence[PluginSource] = ()
) -> dict[str, dict[str, dict[str, Any]]]:
    """Return each plugin's package, summary and options, by kind and name."""
    if kind is not None and kind not in KINDS:
        raise HarnessError(f"There is no kind '{kind}'. {format_suggestion(kind, KINDS)}")
    registry = Registry.discover(plugins)
    for package, failure in registry.failures.items():
        logging.getLogger(__name__).warning(f"{package} failed to load: {failure}")
    return {
        listed_kind: {
            name: registry.describe(listed_kind, name)
            for name in sorted(registry.registrations[listed_kind])
        }
        for listed_kind in ([kind] if kind else KINDS)
    }
