import numpy as np
import pytest

from harness.report.examples import select_examples
from harness.report.spectrograms import compute_spectrogram, create_clip_figure
from harness.report.verdict_tables import format_raven_tables
from harness.scoring import EventF1, Events, Output, Truth, align_output
from harness.scoring.analysis.verdicts import compute_verdicts
from harness.tables import Event


def align_events(labels, detections):
    truth = Truth(Events.from_clips(labels), dict.fromkeys(labels, 60.0))
    return align_output(truth, Output(events=Events.from_clips(detections)))


@pytest.mark.parametrize(("class_count", "per_class"), [(3, 2), (20, 1)])
def test_examples_cover_every_class(class_count, per_class):
    events = [(index, index + 0.5, f"class{index}") for index in range(class_count)]
    inputs = align_events({"found": events, "missed": events}, {"found": events})
    examples = select_examples(*inputs, EventF1())
    assert len(examples) == class_count * per_class
    assert {example.class_name for example in examples} == set(inputs[0].classes)
    assert all((example.kind == "best") == (example.clip == "found") for example in examples)


def test_examples_zoom_to_short_events_and_use_criterion():
    labels = {"a": [(40 + index / 10, 40.06 + index / 10, "chip") for index in range(5)]}
    detections = {"a": [(onset + 0.02, offset, name) for onset, offset, name in labels["a"]]}
    inputs = align_events(labels, detections)
    (example,) = select_examples(*inputs, EventF1(collar=0.01))
    assert (example.kind, example.counts, example.seconds) == (
        "worst",
        (0, 5, 5),
        pytest.approx(1.2),
    )
    assert example.start < 40 < 40.5 < example.start + example.seconds
    assert [example.kind for example in select_examples(*inputs, EventF1())] == ["best"]


@pytest.mark.parametrize("sample_count", [16000, 100])
def test_spectrogram_shows_only_band(sample_count):
    samples = np.sin(2 * np.pi * 1250 * np.arange(sample_count) / 16000).astype("f")
    profile = compute_spectrogram(samples, 16000, (1000, 2000)).max(axis=1)
    assert profile.argmax() / len(profile) == pytest.approx(0.25, abs=0.03)
    figure = create_clip_figure(
        samples, 16000, (1000, 2000), 0, "", {"detected": [Event(0, 1, "a")]}
    )
    assert figure.axes[0].get_ylim() == (1, 2)
    assert not figure.axes[0].patches


def test_raven_tables_use_times_of_whole_file():
    labels = {"a.wav@30-90": [(1, 2, "Dog")], "a.wav@100-160": [(1, 2, "Dog")]}
    verdicts = compute_verdicts(*align_events(labels, labels), EventF1())
    origins = {"a.wav@30-90": ("a.wav", 30), "a.wav@100-160": ("a.wav", 100)}
    ((name, table),) = format_raven_tables(verdicts, 8000, origins).items()
    assert name == "a.detections.selections.txt"
    assert [line.split("\t")[3] for line in table.splitlines()[1:]] == ["31.0", "101.0"]
