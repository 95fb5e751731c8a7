"""System outputs and scored runs on disk."""
