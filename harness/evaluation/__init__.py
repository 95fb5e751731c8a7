"""Score and compare files, runs and saved models. Only a saved model imports torch."""
