"""Plan a recipe's jobs, run them against a content-addressed store, and collect the results."""
