"""The review loop, which the page and notebooks share."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from harness.audio import AudioFile
from harness.errors import HarnessError, format_suggestion
from harness.review.precision import Answers, StratifiedSample
from harness.search import inputs as layout
from harness.search.candidates import select_unreviewed
from harness.search.verdicts import Verdict, read_verdicts, resolve_verdicts, update_verdicts

if TYPE_CHECKING:  # it imports torch, which the review of a table does not need
    from harness.search.session import Search

Rows = pd.DataFrame | Iterable[Mapping[str, Any]]


class Review:
    """The candidates and verdicts of a search or of a table of detections. See `open_review`.

    Tables have the columns `filename`, `onset`, `offset` and `event_label`. Candidates also have
    `confidence`, and verdicts `verdict`, which is "yes", "no" or "unsure".
    """

    def __init__(
        self,
        directory: Path,
        recordings: Mapping[str, AudioFile],
        detections: Mapping[str, pd.DataFrame],
        search: "Search | None" = None,
    ) -> None:
        self.directory, self.recordings, self.search = directory, recordings, search
        self._detections = detections
        self._paths = {name: audio.path for name, audio in recordings.items()}
        self._samples: dict[str, StratifiedSample] = {}
        self._detection_keys: dict[str, set[tuple[Any, ...]]] = {}

    @property
    def classes(self) -> list[str]:
        """The classes that have been detected or searched for."""
        return list(self._detections)

    @property
    def hours(self) -> float:
        """The duration of all recordings."""
        return sum(audio.duration for audio in self.recordings.values()) / 3600

    def list_candidates(self, label: str, count: int = 10) -> pd.DataFrame:
        """Return the next `count` candidates of the class `label` that have no verdict."""
        detections, verdicts = self._get_detections(label), self._read_verdicts()
        verdicts = [verdict for verdict in verdicts if verdict.event_label == label]
        if self.search:
            return select_unreviewed(self.search.queues[label], verdicts, count)
        # A table's detections never move, and may overlap each other, as BirdNET's can.
        if label not in self._detection_keys:
            columns = (detections[name].tolist() for name in ("filename", "onset", "offset"))
            self._detection_keys[label] = set(zip(*columns, strict=True))
        keys = self._detection_keys[label]
        return select_unreviewed(
            detections, verdicts, count, lambda verdict: verdict.key[:3] in keys
        )

    def save_verdicts(
        self, verdicts: Rows, *, remove: Rows = (), check: bool = False
    ) -> list[dict[str, Any]]:
        """Write `verdicts` to disk, delete those in `remove`, and return the replaced rows.

        With `check`, they answer `list_checks`. Those go to `checks.tsv`, and train nothing.
        """
        added, removed = self._parse_rows(verdicts), self._parse_rows(remove)
        replaced = update_verdicts(self._get_path(check), added, removed)
        return [verdict.model_dump() for verdict in replaced]

    def count_verdicts(self) -> Counter[tuple[str, str]]:
        """Return the number of training verdicts by class and verdict."""
        return Counter((verdict.event_label, verdict.verdict) for verdict in self._read_verdicts())

    def learn(self) -> bool:
        """Refit and save a search's model, and reorder the candidates. False if nothing was new."""
        search = self._require_search()
        is_changed = search.learn()
        self._detections, self._samples = search.detections, {}
        return is_changed

    def list_checks(self, label: str, count: int = 10) -> pd.DataFrame:
        """Return the next `count` detections of a random sample across confidence."""
        index_labels = self._get_sample(label).list_next(self._read_answers(label), count)
        return (
            self._detections[label].loc[index_labels].astype({"filename": str, "event_label": str})
        )

    def estimate_precision(self, label: str) -> pd.DataFrame:
        """Return, by threshold, the precision with its 95% interval, and false alarms an hour."""
        return self._get_sample(label).estimate_precision(self._read_answers(label), self.hours)

    def save_threshold(self, label: str, threshold: float) -> None:
        """Make `threshold` the class's default in a search's model, until that is refitted."""
        search = self._require_search()
        point = search.model.detector.choose_operating_point(threshold={label: threshold})
        search.model.set_thresholds(point.thresholds)
        search.save_model()

    def _require_search(self) -> "Search":
        if self.search is None:
            raise HarnessError(f"{self.directory} reviews a table, so it has no model to change.")
        return self.search

    def _get_detections(self, label: str) -> pd.DataFrame:
        if label not in self._detections:
            raise HarnessError(
                f"There is no class '{label}'. {format_suggestion(label, self.classes)}"
            )
        return self._detections[label]

    def _get_sample(self, label: str) -> StratifiedSample:
        if label not in self._samples:
            self._samples[label] = StratifiedSample(self._get_detections(label))
        return self._samples[label]

    def _get_path(self, check: bool) -> Path:
        return self.directory / (layout.CHECKS_FILENAME if check else layout.VERDICTS_FILENAME)

    def _read_verdicts(self, check: bool = False) -> list[Verdict]:
        return resolve_verdicts(read_verdicts(self._get_path(check)), self._paths, self.classes)

    def _read_answers(self, label: str) -> Answers:
        return {v.key: v.verdict for v in self._read_verdicts(True) if v.event_label == label}

    def _parse_rows(self, rows: Rows) -> list[Verdict]:
        records: Any = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows
        verdicts = list(map(Verdict.parse, records))
        for verdict in verdicts:
            audio = self.recordings.get(verdict.filename)
            if audio is None or verdict.onset >= audio.duration:
                raise HarnessError(
                    f"The recordings have no audio at {verdict.onset:g} s of '{verdict.filename}'."
                )
        return verdicts
