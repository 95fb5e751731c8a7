"""Reads a set of label files. Every command applies this policy to those that it cannot read."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.errors import HarnessError
from harness.tables.clip_tables import read_table
from harness.tables.file_names import TABLE_SUFFIXES, is_model_output_file, list_files
from harness.tables.label_format import choose_format, list_label_suffixes, load_formats
from harness.tables.label_tables import FrameScoresError, find_label_table
from harness.tables.label_types import LabelOptions, Labels
from harness.tables.names import has_audio_suffix
from harness.tables.parsing.delimited import EncodingError, UnknownFormatError, read_text_prefix
from harness.tables.parsing.workbooks import WORKBOOK_SUFFIXES, read_sheets
from harness.tables.recording_index import RecordingIndex

_CELL_SEPARATOR = re.compile(r'[\t,;"]')


@dataclass
class LabelFiles:
    """Files with the extension of a label format, by what they hold."""

    labels: dict[Path, Labels] = field(default_factory=dict)
    model_outputs: list[Path] = field(default_factory=list)
    failures: dict[Path, HarnessError] = field(default_factory=dict)
    """Both label files with errors and files that hold something else."""

    def check_failures(
        self, directory: Path, index: RecordingIndex, labelled: Collection[str], advice: str = ""
    ) -> None:
        """Raise the errors of the failures in `directory` that may hold labels, with `advice`.

        A file in an unknown format may hold labels if it is named after a recording of `index` or
        lists recordings, and none of those is among the `labelled` ones.
        """
        messages = []
        for path, error in self.failures.items():
            if not _is_label_error(path, error):
                if _holds_only_metadata(path):
                    continue
                names = index.find_by_label_path(path, directory) or _list_recordings(path, index)
                if not names or any(name in labelled for name in names):
                    continue
            messages.append(f"{error}{advice}")
        if messages:
            raise HarnessError("\n".join(messages))


def list_label_files(directory: Path) -> list[Path]:
    """Return the files at any depth whose extension is that of a label format."""
    suffixes = list_label_suffixes()
    return [path for path in list_files(directory) if path.suffix.lower() in suffixes]


def read_label_files(
    paths: Sequence[Path], options: LabelOptions, skip_model_outputs: bool = True
) -> LabelFiles:
    """Read each of `paths` in its format. A file without clip names has the clip `OWN_CLIP`."""
    output_paths = set(filter(is_model_output_file, paths))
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
        if isinstance(result, FrameScoresError) and skip_model_outputs:
            files.model_outputs.append(path)
        elif isinstance(result, HarnessError):
            files.failures[path] = result
        elif path in output_paths:
            files.labels[path] = replace(result, is_model_output=True)
        else:
            files.labels[path] = result
    return files


def _is_label_error(path: Path, error: HarnessError) -> bool:
    """Return whether `error` shows that `path` is a label file, and not some other content."""
    if not isinstance(error, EncodingError):
        return not isinstance(error, UnknownFormatError | FrameScoresError)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return True
    text = read_text_prefix(path)
    try:
        find_label_table(path, text, LabelOptions())
    except HarnessError as parse_error:
        return _is_label_error(path, parse_error)
    return bool(text.strip())


def _holds_only_metadata(path: Path) -> bool:
    """Return whether `path` is a list of clips, perhaps with durations, sites or folds."""
    with suppress(HarnessError):
        columns = read_table(path, ["filename"])[1]
        return not columns.list_unassigned() and not columns.has("onset")
    return False


def _list_recordings(path: Path, index: RecordingIndex) -> list[str]:
    """Return the recordings that the start of the file names in cells beside other cells."""
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    text = "\n".join(read_sheets(path).values()) if is_workbook else read_text_prefix(path)
    recordings = []
    for line in text.splitlines():
        cells = list(filter(None, map(str.strip, _CELL_SEPARATOR.split(line))))
        for cell in cells if len(cells) > 1 else ():
            if has_audio_suffix(cell):
                recordings += index.find_candidates(cell) or [cell]
            elif not cell.isdigit():
                recordings += index.find_candidates(cell)
    return recordings
