"""Reads a set of label files. Every command applies this policy to those that it cannot read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.errors import HarnessError, format_truncated_list
from harness.storage.provenance import is_recorded_output
from harness.tables.clip_tables import read_table
from harness.tables.file_names import list_files
from harness.tables.label_format import choose_format, list_label_suffixes, load_formats
from harness.tables.label_tables import FrameScoresError, has_event_rows
from harness.tables.label_types import LabelOptions, Labels
from harness.tables.names import has_audio_suffix
from harness.tables.parsing.delimited import EncodingError, UnknownFormatError, read_text_prefix
from harness.tables.parsing.workbooks import WORKBOOK_SUFFIXES, read_sheets
from harness.tables.recording_index import RecordingIndex

_DOCUMENT_NAME = re.compile(r"readme|licen[cs]e|attribution|\bnotes?\.|^thresholds\.", re.I)
_CELL_SEPARATOR = re.compile(r'[\t,;"]')


@dataclass
class LabelFiles:
    """Files that may be label files, by what they hold."""

    labels: dict[Path, Labels] = field(default_factory=dict)
    model_outputs: list[Path] = field(default_factory=list)
    failures: dict[Path, HarnessError] = field(default_factory=dict)
    """Both label files with errors and files that hold something else."""

    def check_failures(self, directory: Path, index: RecordingIndex, advice: str = "") -> None:
        """Raise the errors of the failures in `directory` that may hold labels, with `advice`.

        A file in an unknown format may if it is named after a recording of `index`, or lists some.
        """
        messages = [
            f"{error}{advice}"
            for path, error in self.failures.items()
            if _is_label_error(path, error)
            or (
                not holds_only_metadata(path)
                and (
                    lists_recordings(path, index)
                    or (index.find_by_label_path(path, directory) and not is_document(path))
                )
            )
        ]
        if messages:
            raise HarnessError("\n".join(messages))

    def describe_model_outputs(self, directory: Path) -> list[str]:
        """Return a note on the skipped output of models in `directory`, if there is any."""
        names = format_truncated_list((p.relative_to(directory) for p in self.model_outputs), 3)
        return [f"{directory}: a model's output, so not read as labels: {names}."] if names else []


def list_label_files(directory: Path) -> list[Path]:
    """Return the files at any depth that have a label format's extension, or rows of events."""
    suffixes = list_label_suffixes()
    return [
        path
        for path in list_files(directory)
        if path.suffix.lower() in suffixes
        or (
            not has_audio_suffix(path.name)
            and not is_document(path)
            and path.is_file()
            and has_event_rows(path)
        )
    ]


def read_label_files(
    paths: Sequence[Path], options: LabelOptions, skip_model_outputs: bool = True
) -> LabelFiles:
    """Read each of `paths` in its format. A file without clip names has the clip `OWN_CLIP`."""
    output_paths = set(filter(is_recorded_output, paths))
    files = LabelFiles(model_outputs=sorted(output_paths) if skip_model_outputs else [])
    results: dict[Path, Labels | HarnessError] = {}
    paths_by_format = defaultdict(list)
    for path in sorted(set(paths) - set(files.model_outputs)):
        try:
            paths_by_format[choose_format(path)].append(path)
        except HarnessError as error:
            results[path] = error
    for name, format_paths in paths_by_format.items():
        results |= load_formats()[name].read_many(format_paths, options)
    for path, result in sorted(results.items()):
        is_output = result.is_model_output if isinstance(result, Labels) else False
        if skip_model_outputs and (is_output or isinstance(result, FrameScoresError)):
            files.model_outputs.append(path)
        elif isinstance(result, HarnessError):
            files.failures[path] = result
        else:
            files.labels[path] = replace(result, is_model_output=is_output or path in output_paths)
    return files


def _is_label_error(path: Path, error: HarnessError) -> bool:
    """Return whether `error` shows that `path` is a label file, and not some other content."""
    if isinstance(error, EncodingError):
        return path.suffix.lower() != ".txt" or has_event_rows(path)
    return not isinstance(error, UnknownFormatError | FrameScoresError)


def is_document(path: Path) -> bool:
    """Return whether `path` is named like prose, such as `README.txt` or `a.notes.txt`."""
    return _DOCUMENT_NAME.search(path.name) is not None


def holds_only_metadata(path: Path) -> bool:
    """Return whether `path` is a table of clips with nothing but durations, sites or splits."""
    with suppress(HarnessError):
        columns = read_table(path, ["filename"])[1]
        return not (columns.list_unassigned() or columns.has("onset") or columns.has("label"))
    return False


def lists_recordings(path: Path, index: RecordingIndex, min_cell_count: int = 2) -> bool:
    """Return whether a line with `min_cell_count` cells, at the file's start, names a recording."""
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    text = "\n".join(read_sheets(path).values()) if is_workbook else read_text_prefix(path)
    for line in text.splitlines():
        cells = list(filter(None, map(str.strip, _CELL_SEPARATOR.split(line))))
        for cell in cells if len(cells) >= min_cell_count else ():
            if has_audio_suffix(cell) or (not cell.isdigit() and index.find_candidates(cell)):
                return True
    return False
