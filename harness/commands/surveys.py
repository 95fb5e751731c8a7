"""`harness.summarize` and `harness.extract_clips`."""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import pandas as pd

from harness.audio import read_span
from harness.audio.paths import list_paths
from harness.errors import HarnessError, format_count, format_suggestion, format_truncated_list
from harness.storage.files import AnyPath
from harness.storage.hashing import hash_json
from harness.storage.provenance import OutputGuard
from harness.survey.clips import name_clips, select_events, write_clip
from harness.survey.context import ContextOptions
from harness.survey.identity import hash_head
from harness.survey.inputs import load_survey
from harness.survey.page import render_page
from harness.survey.summary import GROUP_COLUMNS, count_events, locate_activity
from harness.survey.tables import check_table_path, write_table, write_text_table

CLIPS_TABLE_FILENAME = "clips.csv"

logger = logging.getLogger(__name__)


def summarize(
    events: AnyPath,
    audio: AnyPath | Sequence[AnyPath],
    *,
    by: str | Sequence[str] = GROUP_COLUMNS,
    out: AnyPath | TextIO | None = None,
    verdicts: AnyPath | None = None,
    classes: Sequence[str] | None = None,
    site_pattern: str | None = None,
    time_pattern: str | None = None,
    timezone: str | None = None,
    recorder_timezone: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Return the table `events` as counts, with the columns of `by`, `event_label`, `event_count`
    and `recorded_seconds`.

    The keyword arguments are the options of `harness summarize`. `out` may also be an open text
    file. If it is a path, a page with the extension `.html` is written beside it.
    """
    words = by.split(",") if isinstance(by, str) else by
    keys = list(dict.fromkeys(word.strip().lower() for word in words if word.strip()))
    for key in set(keys) - set(GROUP_COLUMNS):
        raise HarnessError(f"--by cannot take '{key}'. {format_suggestion(key, GROUP_COLUMNS)}")
    options = ContextOptions(site_pattern, time_pattern, timezone, recorder_timezone)
    out_path, out_stream = (Path(out), None) if isinstance(out, str | os.PathLike) else (None, out)
    # A summary of the same table replaces an unedited one, so that it follows the table's growth.
    guard, command_key = OutputGuard(overwrite), hash_json(["summary", str(Path(events).resolve())])
    if out_path:
        check_table_path(out_path)
        if out_path.resolve() == Path(events).resolve():
            raise HarnessError(f"--out would replace the events in {out_path}.")
        for path in out_path, out_path.with_suffix(".html"):
            guard.check_replaceable(path, command_key)
    activity = locate_activity(load_survey(events, audio, verdicts, classes, options), keys)
    table = count_events(activity, keys)
    if "site" in keys and not site_pattern:
        sites = sorted(set(activity.effort["site"]))
        logger.warning(f"Sites: {format_truncated_list(sites, 10)}. --site-pattern changes them.")
    rows = table.itertuples(index=False, name=None)
    if out_stream:
        write_text_table(out_stream, list(table.columns), rows)
    if out_path:
        with guard.write(out_path, command_key) as temporary:
            write_table(temporary, list(table.columns), rows)
        if activity.clock:
            with guard.write(out_path.with_suffix(".html"), command_key) as temporary:
                temporary.write_text(render_page(activity, Path(events).name), "utf-8")
        else:
            guard.remove(out_path.with_suffix(".html"))
    return table


def extract_clips(
    events: AnyPath,
    audio: AnyPath | Sequence[AnyPath],
    *,
    out: AnyPath,
    context: float = 1.0,
    best: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    verdicts: AnyPath | None = None,
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Cut the detections in the table `events` out of `audio`, and return the table of clips.

    The keyword arguments are the options of `harness clips`. `context` is in seconds.
    """
    if best is not None and sample is not None:
        raise HarnessError("Give --best or --sample, not both.")
    if any(count is not None and count < 1 for count in (best, sample)):
        raise HarnessError("--best and --sample must be at least 1.")
    if not 0 <= context < math.inf or seed < 0:
        raise HarnessError(f"--context and --seed must be at least 0; got {context} and {seed}.")
    directory = Path(out)
    for path in list_paths(audio):
        if directory.resolve().is_relative_to(path.resolve()):
            raise HarnessError(f"--out is inside {path}, where clips would count as recordings.")
    survey = load_survey(events, audio, verdicts, classes, ContextOptions())
    has_audio = survey.events["filename"].isin(survey.paths)
    gone_names = list(survey.events["filename"][~has_audio].unique())
    if gone_names:
        logger.warning(
            f"Leaving out the events of {format_count(len(gone_names), 'recording')} that --audio "
            f"does not contain: {format_truncated_list(gone_names)}."
        )
    table = select_events(survey.events[has_audio], best, sample, seed).reset_index(drop=True)
    for name in table["filename"].unique():
        head_hash = survey.recordings[name].head_hash
        if head_hash and head_hash != hash_head(survey.paths[name]):
            raise HarnessError(
                f"{survey.paths[name]} is not the audio that {events} has under the name '{name}'. "
                "Repeat `harness predict` first."
            )
    table.insert(0, "clip", name_clips(table, survey.classes))
    durations = [survey.recordings[name].duration for name in table["filename"]]
    table["clip_start"] = (table["onset"] - context).clip(lower=0).round(6)
    table["clip_end"] = (
        (table["offset"] + context).clip(upper=pd.Series(durations, dtype=float)).round(6)
    )

    guard = OutputGuard(overwrite, directory)
    command_key = hash_json(["clips", str(Path(events).resolve()), context, best, sample, seed])
    names = [CLIPS_TABLE_FILENAME, *table["clip"]]
    for name in names:
        guard.check_replaceable(directory / name, command_key)
    spans = table.sort_values(["filename", "onset"])[["clip", "filename", "clip_start", "clip_end"]]
    for name, filename, start, end in spans.itertuples(index=False):
        with guard.write(directory / name, command_key) as temporary:
            write_clip(temporary, *read_span(survey.paths[filename], start, end, mono=False))
    with guard.write(directory / CLIPS_TABLE_FILENAME, command_key) as temporary:
        cells = table.astype(object).where(table.notna(), None)
        write_table(temporary, list(table.columns), cells.itertuples(index=False, name=None))
    # An earlier clip that is no longer selected, such as a rejected one, must not stay unlisted.
    manifest = guard.get_manifest(directory)
    for name in manifest.keys() - set(names):
        if any(key == command_key for _, key in manifest[name]):
            guard.remove(directory / name)
    return table
