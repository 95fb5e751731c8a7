"""Write a data set with only the recordings of at most 30 s, for a quicker benchmark.

    python benchmarks/keep_short_recordings.py DATA_DIRECTORY OUTPUT_DIRECTORY

DATA_DIRECTORY is an output of make_real_sets.py. The audio stays there.
"""

import sys
from pathlib import Path

import pandas as pd
import soundfile
import yaml

MAX_SECONDS = 30


def main(source: Path, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    config: dict[str, object] = {"name": f"{source.name}-short"}
    for split in ("strong", "select", "test"):
        labels = pd.read_csv(source / f"{split}.tsv", sep="\t", dtype=str)
        names = labels.filename.unique()
        durations = {name: soundfile.info(source / split / name).duration for name in names}
        short_labels = labels[labels.filename.map(durations) <= MAX_SECONDS]
        short_labels.to_csv(output_directory / f"{split}.tsv", sep="\t", index=False)
        config[split] = {"audio": str(source.resolve() / split), "labels": f"{split}.tsv"}
    (output_directory / "dataset.yaml").write_text(yaml.safe_dump(config), "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
