"""Held-out splits, sites, and leaks between splits."""
