"""Recipe files: schema, loading, overrides and stages. Nothing here reads a data set."""
