"""Write a completed run's results, tables, error tables and report to its output directory."""

import json
from pathlib import Path
from typing import Any

from harness.experiment.jobs.base import PACKAGE_DIRECTORY
from harness.experiment.output_directory import OutputDirectory
from harness.experiment.plan import Plan, get_band_hz
from harness.experiment.results import Results, collect_results
from harness.registry.source_hashing import (
    get_library_versions,
    hash_source_files,
    list_package_files,
)
from harness.report.latex import format_latex
from harness.report.tables import format_csv, format_markdown, iterate_test_rows
from harness.report.verdict_tables import (
    TABLE_SUFFIX,
    format_raven_tables,
    format_verdict_table,
    get_clip_origins,
)
from harness.scoring import align_output, load_scored
from harness.scoring.analysis.verdicts import compute_verdicts, select_criterion
from harness.scoring.files.anonymization import anonymize_clips
from harness.scoring.files.run_directory import RESULTS_FILENAME
from harness.scoring.files.storage import serialize_scored
from harness.storage.hashing import hash_json

ERRORS_DIRECTORY = "errors"


def publish_results(
    plan: Plan, directory: OutputDirectory, *, confidential: bool = False
) -> dict[str, Any]:
    """Write every output of `plan`, and return the content of results.json.

    With `confidential`, no output contains audio, a spectrogram, or a clip's or site's name.
    """
    results = collect_results(plan, confidential=confidential)
    content = results.content
    results_json = json.dumps(content, indent=1, ensure_ascii=False) + "\n"
    files: dict[str, Path | str | bytes] = {
        **results.model_files,
        **results.scored_files,
        **_build_error_analysis(plan, results, confidential),
        "table.md": format_markdown(content),
        "table.csv": format_csv(content),
        "table.tex": format_latex(content),
        RESULTS_FILENAME: results_json,
    }
    if confidential:
        for name, path in results.scored_files.items():
            files[name] = serialize_scored(*anonymize_clips(*load_scored(path)))
    elif plan.skipped_clips:
        files["left_out.txt"] = "".join(f"{reason}\n" for reason in plan.skipped_clips)
    directory.publish(files)
    return json.loads(results_json)


def _build_error_analysis(plan: Plan, results: Results, confidential: bool) -> dict[str, Path]:
    """Return the files of `_render_error_analysis` in the store, which renders them only once."""
    fields = {
        "results": hash_json(json.dumps(results.content)),  # the order of keys is significant
        "inputs": [path.parent.name for path in results.scored_files.values()],
        "harness": hash_source_files(list_package_files(PACKAGE_DIRECTORY)),
        "libraries": get_library_versions(["matplotlib", "jinja2"]),
    }

    def write_files(directory: Path) -> None:
        for name, text in _render_error_analysis(plan, results, confidential).items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(text.encode())

    key = f"report-{hash_json(fields)}"
    directory = plan.store.build(key, plan.name, fields, write_files)
    manifest = plan.store.read_manifest(key) or {}
    return {name: directory / name for name in manifest["files"]}


def _render_error_analysis(plan: Plan, results: Results, confidential: bool) -> dict[str, str]:
    """Return report.html, rows.svg and each row's first model's verdicts, by relative path."""
    # Matplotlib is slow to import.
    from harness.report.comparison_plot import create_results_figure
    from harness.report.figures import render_svg
    from harness.report.page import ExampleAudio, render_page

    last_job = next(iter(plan.rows[-1].scores.values()))[0][0]
    keys = [*plan.recipe.shown, *last_job.metrics]
    metrics = {key: last_job.registry.build(last_job.metrics[key]) for key in keys}
    train_job = last_job.model.members[0].job
    band_hz = get_band_hz(train_job)
    align = anonymize_clips if confidential else align_output

    files = {"rows.svg": render_svg(create_results_figure(results.content)).decode()}
    for test, rows in iterate_test_rows(results.content):
        split, outputs = plan.data.tests[test], {}
        for row in rows:
            truth, output = align(*load_scored(results.scored_files[row["scored"][0]]))
            outputs[row["name"]] = output
            criterion = select_criterion(truth, output, metrics)
            verdicts = compute_verdicts(truth, output, criterion)
            stem = f"{ERRORS_DIRECTORY}/{Path(row['scored'][0]).stem}"
            files[stem + TABLE_SUFFIX] = format_verdict_table(verdicts, has_times=truth.has_times)
        # The Raven tables and the report analyse the last row, where the loop has stopped.
        if truth.has_times and not confidential:
            tables = format_raven_tables(verdicts, band_hz[1], get_clip_origins(split))
            files |= {f"{stem}/{name}": table for name, table in tables.items()}
        if split is last_job.split:
            clips = {recording.name: recording.audio for recording in split}
            audio = ExampleAudio(clips, train_job.grid.sample_rate, band_hz)
            files["report.html"] = render_page(
                results.content, truth, outputs, criterion, None if confidential else audio
            )
    return files
