"""The built-in metrics, and the matching criteria that they use."""
