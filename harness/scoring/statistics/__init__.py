"""Bootstrap intervals and paired comparisons."""
