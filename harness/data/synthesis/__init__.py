"""Strongly labelled data sets mixed from isolated sounds."""
