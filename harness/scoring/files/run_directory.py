"""Read the rows of a completed run, as systems that can be scored again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness.errors import HarnessError, format_suggestion
from harness.scoring.files.storage import load_scored
from harness.scoring.statistics.comparison import System
from harness.storage.files import read_versioned_json

RESULTS_FILENAME = "results.json"
RESULTS_FORMAT = 1


@dataclass(frozen=True)
class RunDirectory:
    """A run's results on one of its test sets."""

    path: Path
    metrics: dict[str, tuple[str, dict[str, Any]]]
    """Each column's plugin name and options. The columns that the table shows come first."""
    rows: dict[str, list[Path]]
    """Each row's saved scores, one file per seed or fold."""
    caveats: list[str]
    clip_origins: dict[str, tuple[str, float]]
    """For each clip that is part of a longer file: that file's name, and the start in seconds."""

    @classmethod
    def read(cls, path: Path, test: str | None = None) -> Self:
        """Read the run in `path`, for the test set named `test` or else its first."""
        file = path / RESULTS_FILENAME
        results = read_versioned_json(file, RESULTS_FORMAT)
        try:
            data = results.get("data", {})
            tests = data.get("tests", ["test"])
            test = test or tests[0]
            if test not in tests:
                suggestion = format_suggestion(test, tests)
                raise HarnessError(f"{path} has no test set '{test}'. {suggestion}")
            keys = [*results.get("shown", ()), *results["metrics"]]
            specs = {key: results["metrics"][key] for key in keys}
            metrics = {
                key: (str(spec["name"]), dict(spec.get("options", {})))
                for key, spec in specs.items()
            }
            rows = {}
            for row in results["rows"]:
                scores = row if test == tests[0] else row["tests"][test]
                rows[str(row["name"])] = [path / name for name in scores.get("scored", ())]
            origins = data.get("clip_origins", {}).get(test, {})
            clip_origins = {clip: (str(name), float(t)) for clip, (name, t) in origins.items()}
            caveats = list(map(str, results.get("caveats", ())))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise HarnessError(f"{file} is corrupt, or was not written by a run.") from None
        if not rows:
            raise HarnessError(f"{file} has no rows.")
        return cls(path, metrics, rows, caveats, clip_origins)

    def resolve_row(self, name_or_number: str) -> str:
        """Return the name of a row given by its name, or by its number from 1."""
        names_by_number = {str(number): name for number, name in enumerate(self.rows, 1)}
        if name_or_number in self.rows:
            return name_or_number
        if name_or_number in names_by_number:
            return names_by_number[name_or_number]
        raise HarnessError(
            f"{self.path} has no row '{name_or_number}' among its {len(self.rows)}. "
            + format_suggestion(name_or_number, self.rows)
        )

    def load_system(self, row: str) -> System:
        if not self.rows[row]:
            raise HarnessError(f"The row '{row}' of {self.path} has no saved scores.")
        return [load_scored(file) for file in self.rows[row]]


def parse_run_reference(
    reference: str, test: str | None = None
) -> tuple[RunDirectory, str | None] | None:
    """Return the run and the row name that `RUN` or `RUN:ROW` refers to, or None for neither."""
    # Both a directory's name and a row's may contain a colon.
    colons = [index for index, character in enumerate(reference) if character == ":"]
    for index in (len(reference), *colons):
        directory, row = Path(reference[:index]), reference[index + 1 :]
        if (directory / RESULTS_FILENAME).is_file():
            run = RunDirectory.read(directory, test)
            return run, run.resolve_row(row) if row else None
    return None
