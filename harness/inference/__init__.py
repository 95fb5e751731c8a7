"""Saved models, and running them on audio."""
