"""The job kinds: features, train, label (pseudo-labels), model (finalization) and score."""
