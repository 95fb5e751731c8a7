"""The functions behind `harness predict`, `export`, `data` and `plugins`."""
