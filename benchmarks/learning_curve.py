"""Plot the scores of `best` and `best_pretrained` against the number of labelled training clips.

    python benchmarks/learning_curve.py DESED_DIRECTORY OUTPUT_DIRECTORY

DESED_DIRECTORY is the output of make_real_sets.py. The training sets are nested random subsets of
its `strong` split, and `select` and `test` stay whole. OUTPUT_DIRECTORY gets the runs of each size,
and learning_curve.svg. The scores are also printed as a Markdown table.
"""

import argparse
from pathlib import Path

import pandas as pd
import yaml
from format_results import METRIC_TITLES
from matplotlib.figure import Figure

import harness
from harness.report.figures import render_svg
from harness.runtime import tune_process

STAGES = {"best": "single", "best_pretrained": "selected"}


def write_subset(desed: Path, clip_count: int, directory: Path) -> Path:
    """Write a data set file with `clip_count` of the training clips, and return its path."""
    labels = pd.read_csv(desed / "strong.tsv", sep="\t", dtype=str)
    clips = labels.filename.drop_duplicates().sample(frac=1, random_state=0)[:clip_count]
    directory.mkdir(parents=True, exist_ok=True)
    labels[labels.filename.isin(clips)].to_csv(directory / "strong.tsv", sep="\t", index=False)
    config = {
        split: {"audio": str(desed / split), "labels": str(desed / f"{split}.tsv")}
        for split in ("strong", "select", "test")
    }
    config["strong"]["labels"] = "strong.tsv"
    path = directory / "dataset.yaml"
    path.write_text(yaml.safe_dump({"name": f"DESED-{clip_count}", **config}), "utf-8")
    return path


def plot_scores(rows_by_count: dict[int, list[dict]]) -> Figure:
    figure = Figure(figsize=(9, 3), layout="constrained")
    counts = list(rows_by_count)
    all_axes = figure.subplots(1, len(METRIC_TITLES), sharey=True)
    for axes, (metric, title) in zip(all_axes, METRIC_TITLES.items(), strict=True):
        for rows in zip(*rows_by_count.values(), strict=True):
            axes.plot(counts, [row[metric] for row in rows], "o-", label=rows[0]["name"])
            lows, highs = zip(*(row["intervals"][metric] for row in rows), strict=True)
            axes.fill_between(counts, lows, highs, alpha=0.15)
        axes.set(xscale="log", title=title, xlabel="Labelled training clips", ylim=(0, 0.8))
        axes.set_xticks(counts, map(str, counts))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    all_axes[0].legend(loc="upper left")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("desed_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[70, 140, 280, 558])
    arguments = parser.parse_args()
    tune_process()
    rows_by_count = {}
    for count in sorted(arguments.counts):
        directory = arguments.output_directory / str(count)
        data = write_subset(arguments.desed_directory.resolve(), count, directory)
        rows_by_count[count] = []
        for recipe, stage in STAGES.items():
            changes = {"table": [{"name": recipe, "stage": stage}]}
            results = harness.run(recipe, data=data, out=directory / recipe, changes=changes)
            rows_by_count[count] += results["rows"]
    figure = plot_scores(rows_by_count)
    (arguments.output_directory / "learning_curve.svg").write_bytes(render_svg(figure))
    for count, rows in rows_by_count.items():
        scores = (f"{row[metric]:.3f}" for row in rows for metric in METRIC_TITLES)
        print(f"| {count} |", " | ".join(scores), "|")


if __name__ == "__main__":
    main()
