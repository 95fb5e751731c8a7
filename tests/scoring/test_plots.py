import warnings
from xml.etree import ElementTree

import numpy as np
import pytest

from harness.report.figures import render_svg, save_png
from harness.report.score_plots import create_psd_roc_figure, create_score_figures
from harness.scoring import EventF1, Events, IntersectionF1, Output, Psds1, Psds2, Truth

NOT_MATH = r"_$\oops{$"


def create_figures(labels, detections, metric):
    truth = Truth(Events.from_clips({"a": labels}))
    output = Output(events=Events.from_clips({"a": detections}, truth.classes))
    return create_score_figures(truth, output, metric)


def test_psd_roc_plot_area_equals_psds(random_case, compute_score):
    case = random_case(0, clips=60, distinct_scores=100)
    outputs = {
        NOT_MATH: Output(case.scores),
        "perfect": Output(operating_points=[case.truth.events]),
    }
    figure = create_psd_roc_figure(case.truth, outputs)
    render_svg(figure)
    for axes, metric in zip(figure.axes, (Psds1(), Psds2()), strict=True):
        texts = axes.get_legend().get_texts()
        for line, text, (name, output) in zip(axes.lines, texts, outputs.items(), strict=True):
            x, y = line.get_data()
            value = compute_score(metric, case.truth, output).value
            assert np.diff(x) @ y[:-1] / 100 == pytest.approx(value)
            assert text.get_text() == f"{name}: {value:.3f}"


@pytest.mark.parametrize(
    ("metric", "expected"),
    [(EventF1(), [[1, 0, 1], [1, 0, 2]]), (IntersectionF1(), [[0, 0, 1], [0, 0, 2]])],
)
def test_errors_plot_counts_causes_under_criterion(metric, expected):
    labels = [(0, 1, NOT_MATH), (2, 3, NOT_MATH), (5, 7, "Cat")]
    detections = [(0.3, 1, NOT_MATH), (5, 6, NOT_MATH), (8, 9, NOT_MATH), (5, 7, "Cat")]
    figure = create_figures(labels, detections, metric)["errors"]
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()] == [NOT_MATH, "Cat"]
    assert [[bars[0].get_width() for bars in axes.containers] for axes in figure.axes] == expected


def test_render_svg_keeps_names_as_text():
    names = ["鸟鸣", NOT_MATH, "<script>"]
    events = [(0, 1, name) for name in [*names, "bell\x07"]]
    svg = render_svg(create_figures(events, events, EventF1())["confusion"])
    assert set(names) <= set(ElementTree.fromstring(svg).itertext())


def test_save_png_draws_no_missing_glyph(tmp_path):
    # Matplotlib ships a font with the first character, though not its default. No font has the
    # second, unless one for rare Chinese characters is installed.
    events = [(0, 1, "Ⓐ"), (0, 1, "\U00030edd"), (0, 1, "鸟鸣")]
    figure = create_figures(events, events, EventF1())["errors"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        save_png(figure, tmp_path / "errors.png")
    labels = [text.get_text() for text in figure.axes[0].get_yticklabels()]
    assert labels[0] == "Ⓐ"
    assert labels[1] in ("鸟鸣", "<U+9E1F><U+9E23>")
    assert labels[2] in ("\U00030edd", "<U+30EDD>")
    if "<U+30EDD>" in labels:
        assert "\U00030edd" in (tmp_path / "errors.svg").read_text("utf-8")
