"""Fixed-length windows of a split: the time grid, cached features and batch sampling."""
