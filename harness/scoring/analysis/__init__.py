"""Counts, precision-recall curves and the verdict on each detection."""
