"""Print a run's scores as the Markdown table that docs/results.md shows.

python benchmarks/format_results.py OUTPUT_DIRECTORY/results.json
"""

import json
import sys
from pathlib import Path

METRIC_TITLES = {"event_f1": "Event F1", "psds1": "PSDS1", "psds2": "PSDS2"}


def format_score(row: dict, metric: str) -> str:
    low, high = row["intervals"][metric]
    return f"{row[metric]:.3f} ({low:.3f}–{high:.3f})"


def main() -> None:
    results = json.loads(Path(sys.argv[1]).read_text("utf-8"))
    print("| Model |", " | ".join(METRIC_TITLES.values()), "|")
    print("|---" * (1 + len(METRIC_TITLES)) + "|")
    for row in results["rows"]:
        scores = [format_score(row, metric) for metric in METRIC_TITLES]
        print(f"| {row['name']} |", " | ".join(scores), "|")


if __name__ == "__main__":
    main()
