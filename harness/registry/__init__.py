"""Plugin registration, lookup, option validation and source hashing."""

from harness.registry.plugins import PluginSource, PluginSpec, Registry

__all__ = ["PluginSource", "PluginSpec", "Registry"]
