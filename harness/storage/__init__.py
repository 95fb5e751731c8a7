"""Atomic writes, the overwrite guard, YAML files and content hashes."""
