"""Render report.html: one page that needs no other file, no network and no script."""

import io
import json
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import soundfile
import yaml
from matplotlib.figure import Figure

from harness.audio import AudioFile
from harness.report.comparison_plot import create_results_figure
from harness.report.count_tables import COUNT_HEADER, build_count_rows, format_count_cells
from harness.report.examples import MAX_CLASSES, select_examples
from harness.report.figures import render_svg
from harness.report.score_plots import create_score_figures
from harness.report.spectrograms import create_clip_figure
from harness.report.tables import (
    Results,
    build_tables,
    format_legend,
    get_metric_title,
    list_shown_metrics,
)
from harness.report.training_plots import create_learning_figure, create_sweep_figure
from harness.scoring import CountMetric, Output, Truth

MAX_ROC_CURVES = 10

_FIGURE_TITLES = {
    "rows": "Rows compared",
    "precision_recall": "Precision and recall by threshold",
    "errors": "Errors by class",
    "confusion": "Confusion matrix",
    "timing": "Onset and offset errors",
    "psd_roc": "PSD-ROC curves",
    "learning": "Learning curves",
    "sweeps": "Sweeps",
}
_MAX_PLAYBACK_RATE = 96_000


@dataclass(frozen=True)
class ExampleAudio:
    """The test set's audio by clip name, and the sample rate and band that the model uses."""

    clips: Mapping[str, AudioFile]
    sample_rate: int
    band_hz: tuple[float, float]


def render_page(
    results: Results,
    truth: Truth,
    outputs: Mapping[str, Output],
    criterion: CountMetric,
    audio: ExampleAudio | None,
) -> str:
    """Return the report's HTML. Its error analysis is of the table's last row.

    Args:
        results: The content of results.json.
        truth: The labels of the first test set.
        outputs: Each row's output on that test set, aligned with `truth`, by row name.
        criterion: The metric whose matching the plots and examples count by.
        audio: The source of the example clips, or None to omit them.
    """
    rows = results["rows"]
    last_output = outputs[rows[-1]["name"]]
    compared_outputs = dict(list(outputs.items())[-MAX_ROC_CURVES:])
    figures = create_score_figures(truth, last_output, criterion, compared_outputs)
    figures["rows"] = create_results_figure(results)
    figures["learning"] = create_learning_figure(results)
    sweep_figure = create_sweep_figure(results)
    if sweep_figure is not None:
        figures["sweeps"] = sweep_figure
    examples = []
    if audio is not None and truth.has_times:
        examples = _render_examples(truth, last_output, criterion, audio)
    # The table's own criterion comes first, and a criterion that several metrics share once.
    count_keys = {summary["criterion"]: key for key, summary in rows[-1]["counts"].items()}
    main_criterion = criterion.describe_criterion()

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.globals.update(
        build_count_rows=build_count_rows,
        format_count_cells=format_count_cells,
        get_metric_title=get_metric_title,
    )
    environment.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
    template = (files("harness.report") / "page.html.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        results=results,
        tables=build_tables(results),
        legend=format_legend(results),
        shown_metrics=list_shown_metrics(results, rows),
        count_header=COUNT_HEADER,
        count_keys=sorted(count_keys.items(), key=lambda item: item[0] != main_criterion),
        figures={
            title: _encode_figure(figures[key])
            for key, title in _FIGURE_TITLES.items()
            if key in figures
        },
        examples=examples,
        max_example_classes=MAX_CLASSES,
        recipe=yaml.safe_dump(results["resolved_recipe"], sort_keys=False, allow_unicode=True),
    )


def _render_examples(
    truth: Truth, output: Output, criterion: CountMetric, audio: ExampleAudio
) -> list[dict[str, Any]]:
    events = {"reference": truth.events.group_by_clip(), "detected": output.events.group_by_clip()}
    rendered = []
    for example in select_examples(truth, output, criterion):
        excerpt = audio.clips[example.clip].span(example.start, example.seconds)
        samples = excerpt.read(audio.sample_rate)
        clip_events = {kind: by_clip[example.clip] for kind, by_clip in events.items()}
        figure = create_clip_figure(
            samples, audio.sample_rate, audio.band_hz, example.start, example.clip, clip_events
        )
        # Scaled to a common peak, since field and clinical recordings are often very quiet.
        samples = 0.9 * samples / np.abs(samples).max(initial=1e-6)
        buffer = io.BytesIO()
        playback_rate = min(audio.sample_rate, _MAX_PLAYBACK_RATE)
        soundfile.write(buffer, samples, playback_rate, "PCM_16", format="WAV")
        audio_url = _encode_data_url("audio/wav", buffer.getvalue())
        rendered.append({**vars(example), "image": _encode_figure(figure), "audio_url": audio_url})
    return rendered


def _encode_figure(figure: Figure) -> str:
    return _encode_data_url("image/svg+xml", render_svg(figure))


def _encode_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
