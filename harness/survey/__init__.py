"""From many recordings to results that accumulate, and on to counts, clips and measurements."""
