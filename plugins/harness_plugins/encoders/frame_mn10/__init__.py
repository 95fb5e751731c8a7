"""frame_mn10, trained on AudioSet's strong labels (Schmid et al., arXiv 2409.09546; MIT)."""
