"""One `predict` command: find what its journal lacks, process that, and update the output."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import Timeout

from harness.audio.start_times import parse_metadata_start, read_recorder_metadata
from harness.errors import HarnessError, format_count, format_truncated_list
from harness.experiment.locks import create_lock
from harness.scoring import THRESHOLDS_FILENAME, write_thresholds
from harness.storage.provenance import OutputGuard
from harness.survey.context import ContextOptions
from harness.survey.destinations import Destination, DirectoryDestination
from harness.survey.identity import Reconciliation, reconcile_entries
from harness.survey.journal import STATE_FILENAME, Entry, Journal
from harness.survey.processing import ExtraOutput, PredictionSettings

MAX_LISTED_ERRORS = 100

Processor = Callable[[Mapping[str, Path], Journal], list[str]]
"""Processes recordings into a journal's logs, and returns the errors of any failed jobs."""

logger = logging.getLogger(__name__)


def update_output(
    files: Mapping[str, Path],
    settings: PredictionSettings,
    destination: Destination,
    process: Processor,
) -> list[Entry]:
    """Return the entries of `files`. If any fails, raise after writing the others' results."""
    with _open_journal(destination, settings) as journal:
        old_entries = dict(journal.entries)
        match = reconcile_entries(journal.entries, files)
        renames = [(name, entry) for name, entry in old_entries.items() if entry.name != name]
        if settings.overwrite or destination.is_deleted():
            # The results of an interrupted command, which were never written, are still owed.
            journal.entries = {
                name: entry
                for name, entry in journal.entries.items()
                if name in match.files or not (entry.written_name or settings.overwrite)
            }
        pending = {
            name: path
            for name, path in match.files.items()
            if name not in match.unchanged_names or not settings.is_complete(journal.entries[name])
        }
        destination.check(journal, match.files)
        _check_extra_outputs(match.files, pending, settings, destination)
        _check_context(pending, destination.writer.context_options)

        _move_renamed_outputs(renames, destination)
        if pending or match.has_updates or len(journal.entries) != len(old_entries):
            journal.save()
        _report_changes(match, journal)
        if settings.scores:
            _write_thresholds(settings.scores, settings, destination.guard)
        failures = process(pending, journal) if pending else []
        errors, notes = journal.collect()
        for note in notes:
            logger.warning(note)
        destination.write(journal, match.files)
        if not failures:  # otherwise the jobs' logs are needed
            _remove_work_directories(journal)
    if failures:
        failures.append("Finished recordings are kept. The same command resumes from them.")
    if errors:
        failures.append(f"{len(errors)} of {len(files)} files could not be read:")
        failures += [errors[name] for name in sorted(errors)[:MAX_LISTED_ERRORS]]
    if failures:
        raise HarnessError("\n".join(failures))
    return [journal.entries[name] for name in match.files]


@contextmanager
def _open_journal(destination: Destination, settings: PredictionSettings) -> Iterator[Journal]:
    """Lock and load the journal. For other settings, yield a new one that `save` would replace."""
    with ExitStack() as stack:
        directory = destination.get_journal_directory(settings.key)
        directory = (directory or Path(stack.enter_context(TemporaryDirectory()))).absolute()
        directory.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(create_lock(directory / "lock").acquire(timeout=0))
        except Timeout:
            raise HarnessError(f"Another command is writing to {directory.parent}.") from None
        journal = Journal.load(directory)
        if journal.settings_key != settings.key:
            journal = Journal(directory, settings.key, classes=list(settings.point.thresholds))
        journal.collect()
        try:
            yield journal
        finally:
            if not (directory / STATE_FILENAME).exists():  # the command was rejected
                stack.close()
                shutil.rmtree(directory, ignore_errors=True)


def _check_extra_outputs(
    files: Mapping[str, Path],
    pending: Mapping[str, Path],
    settings: PredictionSettings,
    destination: Destination,
) -> None:
    """Raise `HarnessError` if two outputs share a path, or one cannot be written."""
    has_own_files = isinstance(destination, DirectoryDestination)
    for output in settings.extra_outputs:
        if output.directory.exists() and not output.directory.is_dir():
            raise HarnessError(
                f"--scores and --plot take a directory; {output.directory} is a file."
            )
    if not (has_own_files or settings.extra_outputs):
        return
    names_by_stem: dict[Path, str] = {}
    for name in files:
        other = names_by_stem.setdefault(Path(name).with_suffix(""), name)
        if other != name:
            raise HarnessError(f"{other} and {name} would share a name in the output. Rename one.")
    planned = [
        (output.get_path(name), settings.get_recording_key(path))
        for output in settings.extra_outputs
        for name, path in pending.items()
    ]
    if settings.scores:
        planned.append((settings.scores.directory / THRESHOLDS_FILENAME, settings.key))
    table = None if has_own_files else destination.get_path("")
    table = table and table.resolve()
    for path, key in planned:
        if path == table:
            raise HarnessError(f"Two outputs would be written to {path}. Change --out.")
        destination.guard.check_replaceable(path, key)


def _check_context(pending: Mapping[str, Path], options: ContextOptions) -> None:
    """Raise the errors of patterns and time zones before hours of work, not after them."""
    if options != ContextOptions():
        for name, path in pending.items():
            start = parse_metadata_start(read_recorder_metadata(path)) if path.is_file() else None
            options.get_context(name, str(path), start.isoformat() if start else None)


def _move_renamed_outputs(renames: list[tuple[str, Entry]], destination: Destination) -> None:
    # Displaced recordings come first, because others take their names.
    for old_name, entry in sorted(renames, key=lambda pair: pair[1].version is not None):
        destination.rename(old_name, entry.name)
        for key, suffixes in entry.extra_files.items():
            output = ExtraOutput(Path(key).parent, Path(key).name)
            for suffix in suffixes:
                paths = (output.get_path(name, suffix) for name in (old_name, entry.name))
                destination.guard.move(*paths)


def _report_changes(match: Reconciliation, journal: Journal) -> None:
    kept = [
        f"{old} is now {new}"
        for old, new in match.displaced_names.items()
        if new in journal.entries
    ]
    if kept:
        logger.warning(
            "Other audio has taken the names of earlier recordings, whose rows are kept: "
            f"{format_truncated_list(kept)}."
        )
    changed = sorted((match.files.keys() - match.unchanged_names) & journal.entries.keys())
    if changed:
        logger.warning(
            f"Processing {format_count(len(changed), 'changed recording')} again: "
            f"{format_truncated_list(changed)}."
        )


def _write_thresholds(
    scores: ExtraOutput, settings: PredictionSettings, guard: OutputGuard
) -> None:
    """Save the thresholds beside the frame scores, where `harness score` reads them."""
    with (
        TemporaryDirectory() as staging,
        guard.write(scores.directory / THRESHOLDS_FILENAME, settings.key) as temporary,
    ):
        write_thresholds(staging, settings.point.thresholds)
        shutil.copyfile(Path(staging, THRESHOLDS_FILENAME), temporary)


def _remove_work_directories(journal: Journal) -> None:
    for path in journal.directory.iterdir():
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
