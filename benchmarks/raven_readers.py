"""Checks that crowsetta and opensoundscape load the Raven tables of `harness predict`.

pip install crowsetta opensoundscape  # in an environment of their own
python benchmarks/raven_readers.py TABLE...
"""

import csv
import sys
from pathlib import Path

import crowsetta
from opensoundscape.annotations import BoxedAnnotations

COLUMNS = ("Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)")

for path in map(Path, sys.argv[1:]):
    with path.open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    expected = [[*(float(row[name]) for name in COLUMNS), row["Annotation"]] for row in rows]
    table = BoxedAnnotations.from_raven_files([path], "Annotation").df
    fields = ["start_time", "end_time", "low_f", "high_f", "annotation"]
    assert table[fields].to_numpy().tolist() == expected
    if rows:  # crowsetta rejects every table without selections
        boxes = crowsetta.formats.bbox.Raven.from_file(path).to_bbox()
        assert [[b.onset, b.offset, b.low_freq, b.high_freq, b.label] for b in boxes] == expected
    print(f"{path}: {len(rows)} selections")
