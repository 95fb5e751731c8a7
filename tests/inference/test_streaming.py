import io
import json
import sys
import tracemalloc
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import example, given, settings
from hypothesis import strategies as st

import harness
from harness.audio import AudioError
from harness.data.windows.time_grid import TimeGrid
from harness.inference import streaming
from harness.inference.base import BaseDetector
from harness.inference.wav_stream import open_wav_stream
from harness.registry import Registry
from tests import tiny

EVENTS = [(t, t + 0.9, ["low", "high"][i % 2]) for i, t in enumerate(np.arange(0.4, 18, 1.37))]
GRID = TimeGrid(100, 4, 80, 20, fixed_hop=True)


class EnvelopeDetector(BaseDetector):
    """Scores a frame by its first two samples, scaled by its position in the window."""

    def predict_window(self, samples, duration):
        frames = np.abs(samples.reshape(-1, 4)[:, :2]) * np.linspace(0.9, 1, 20)[:, None]
        return np.hstack([frames, np.ones_like(frames)]).astype(np.float32)


def make_detector(decoder="median_filter", **options):
    registry = Registry.discover()
    spec = registry.resolve("decoders", decoder, options)
    return EnvelopeDetector(
        classes=["a", "b"], grid=GRID, decoder=registry.build(spec), decoder_spec=spec
    )


def synthesize_envelopes(frame_count, seed, max_run_frames=40):
    """Return samples in which each class is on or off for random stretches. They sum to zero."""
    rng = np.random.default_rng(seed)
    columns = [
        np.repeat(np.resize([0.02, 0.9], frame_count), rng.integers(1, max_run_frames, frame_count))
        for _ in range(2)
    ]
    envelopes = np.stack([column[:frame_count] for column in columns], axis=1)
    return np.hstack([envelopes, -envelopes]).ravel().astype(np.float32)


def split_randomly(samples, seed, block_count):
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(samples) + 1, block_count - 1))
    return [samples[start:stop] for start, stop in pairwise([0, *cuts, len(samples)])]


def assert_same_events(detections, expected_frame):
    expected = sorted(expected_frame.itertuples(index=False))
    assert [tuple(event)[:3] for event in sorted(detections)] == [
        tuple(event)[:3] for event in expected
    ]
    np.testing.assert_allclose(
        [event.confidence for event in sorted(detections)],
        [event.confidence for event in expected],
        atol=1e-4,
    )


@pytest.fixture(scope="module")
def detector():
    """The format-1 fixture, with the windows of a newly trained model."""
    loaded = harness.load_model(tiny.SAVED_MODEL, "cpu")
    return replace(loaded, grid=replace(loaded.grid, fixed_hop=True))


@pytest.mark.parametrize("decoder", ["median_filter", "tag_mask", "boxes"])
@settings(max_examples=20)
@given(st.integers(1, 600), st.integers(1, 50), st.integers(0, 999))
@example(frame_count=150, block_count=1, seed=150)
def test_stream_matches_whole_array(decoder, frame_count, block_count, seed):
    detector, samples = make_detector(decoder), synthesize_envelopes(frame_count, seed)
    detections = list(detector.stream(split_randomly(samples, seed, block_count), 100))
    assert_same_events(detections, detector(samples, 100))


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(0, 40))
def test_stream_keeps_events_longer_than_history(seed, hop_count):
    detector = make_detector()
    samples = synthesize_envelopes(20 + 15 * hop_count, seed, max_run_frames=200)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "HISTORY_FRAMES", 8)
        assert_same_events(list(detector.stream([samples], 100)), detector(samples, 100))


def test_stream_delay_is_window_plus_context():
    detector, samples = make_detector(), synthesize_envelopes(1000, seed=0)
    received_seconds = []

    def generate_frames():
        for index, frame in enumerate(samples.reshape(-1, 4)):
            received_seconds.append((index + 1) * GRID.frame_seconds)
            yield frame

    delays = [received_seconds[-1] - e.offset for e in detector.stream(generate_frames(), 100)]
    max_delay_frames = GRID.window_frames + detector.decoder.context_frames + 1
    assert max(delays) == pytest.approx(max_delay_frames * GRID.frame_seconds)


def test_stream_memory_is_constant_during_one_endless_event():
    detector = make_detector("boxes")
    block = np.tile(np.float32([0.9, 0.02, -0.9, -0.02]), 500)

    numpy_filter = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
    allocated_bytes = []

    def generate_blocks():
        for index in range(8):
            if index in (4, 7):
                arrays = tracemalloc.take_snapshot().filter_traces([numpy_filter])
                allocated_bytes.append(sum(trace.size for trace in arrays.traces))
            yield block

    tracemalloc.start()
    try:
        (event,) = detector.stream(generate_blocks(), 100)
    finally:
        tracemalloc.stop()
    assert tuple(event)[:3] == (0, 160, "a")
    assert allocated_bytes[1] - allocated_bytes[0] < block.nbytes


def test_stream_is_independent_of_block_sizes(detector):
    mono = tiny.synthesize_clip(20, EVENTS, rate=22050)
    samples = (np.stack([mono, -mono], axis=1) * 32767).astype(np.int16)
    expected = list(detector.stream([samples], 22050))
    assert len(expected) == len(EVENTS)
    for block_count in 3, 1000:
        assert list(detector.stream(split_randomly(samples, 0, block_count), 22050)) == expected
    assert_same_events(expected, detector(samples, 22050))


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([np.zeros((2, 4096))], r"shape \(2, 4096\)"),
        (np.zeros(9), r"shape \(\)"),
        (np.zeros((9, 2)), "one array of shape"),
        ([np.zeros((9, 2)), np.zeros(9)], "from 2 to 1 channels"),
        ([np.full(9, np.nan)], "NaN"),
    ],
)
def test_stream_rejects_invalid_blocks(blocks, message):
    with pytest.raises(AudioError, match=message):
        list(make_detector().stream(blocks, 100))


def test_stream_splits_long_blocks_without_changing_events(monkeypatch):
    detector = harness.load_model(tiny.SAVED_MODEL, "cpu")
    samples = tiny.synthesize_clip(5, [(0.5, 1.5, "low"), (3, 4.8, "high")])
    expected = list(detector.stream([samples], tiny.SAMPLE_RATE))
    monkeypatch.setattr("harness.inference.streaming.MAX_BLOCK_SAMPLES", 999)
    assert list(detector.stream([samples], tiny.SAMPLE_RATE)) == expected != []


def test_stream_of_no_samples_has_no_events():
    assert list(make_detector().stream([np.zeros(0)], 100)) == []


def encode_wav(samples, subtype="PCM_16", data_size=None):
    soundfile.write(file := io.BytesIO(), samples, tiny.SAMPLE_RATE, subtype, format="WAV")
    content = bytearray(file.getvalue())
    if data_size is not None:
        start = content.index(b"data") + 4
        content[start : start + 4] = data_size.to_bytes(4, "little")
        content[4:8] = min(start - 4 + data_size, 0xFFFFFFFF).to_bytes(4, "little")
    return bytes(content)


@pytest.fixture
def predict_stdin(run_cli, monkeypatch):
    def predict_stdin(content, *options):
        stdin = SimpleNamespace(buffer=io.BytesIO(content), isatty=lambda: False)
        monkeypatch.setattr(sys, "stdin", stdin)
        return run_cli("predict", tiny.SAVED_MODEL, "-", *options)

    return predict_stdin


@pytest.mark.parametrize(
    ("subtype", "data_size"),
    [("PCM_16", 0xFFFFFFFF), ("PCM_24", 0x80000000), ("PCM_U8", 0), ("FLOAT", 800)],
)
def test_predict_reads_stdin_whatever_size_its_header_states(predict_stdin, subtype, data_size):
    samples = np.stack([tiny.synthesize_noise(20), tiny.synthesize_clip(20, EVENTS)], axis=1)
    content = encode_wav(samples, subtype, data_size)
    error, text = predict_stdin(content, "--format", "json", "--channel", 2)
    assert error is None
    events = json.loads(text)["files"]["stdin"]
    assert [event["event_label"] for event in events] == [label for *_, label in EVENTS]


@pytest.mark.parametrize("output_format", ["desed", "audacity"])
@pytest.mark.parametrize("events", [[], EVENTS[:1]])
def test_predict_stdin_matches_file_output(predict_stdin, run_cli, tmp_path, output_format, events):
    content = encode_wav(tiny.synthesize_clip(2, events))
    (tmp_path / "a.wav").write_bytes(content)
    _, expected = run_cli(
        "predict", tiny.SAVED_MODEL, tmp_path / "a.wav", "--format", output_format
    )
    actual = predict_stdin(content, "--format", output_format)
    assert actual == (None, expected.replace("a.wav", "stdin"))


@pytest.mark.parametrize("sample_count", [0, 1000, 40 * 1024])
def test_wav_stream_ignores_trailing_metadata_and_partial_sample(sample_count):
    content = encode_wav(np.zeros(sample_count))
    with_metadata = bytearray(content + b"guan\x08\0\0\0Note: hi")
    with_metadata[4:8] = (len(with_metadata) - 8).to_bytes(4, "little")
    for stream in [content + b"x", with_metadata] if sample_count else [content]:
        blocks, sample_rate = open_wav_stream(io.BytesIO(stream))
        assert (sum(map(len, blocks)), sample_rate) == (sample_count, tiny.SAMPLE_RATE)


def test_predict_stdin_rejects_other_input_and_file_options(predict_stdin, tmp_path):
    assert "WAV header" in predict_stdin(b"not audio")[0]
    assert "WAV header" in predict_stdin(b"")[0]
    assert "Redirect standard output" in predict_stdin(b"", "--out", tmp_path / "e.tsv")[0]


def test_predict_prints_events_before_stdin_ends_and_finishes_on_interrupt(
    run_cli, monkeypatch, capsys
):
    # At 5.5 s, the windows up to 4.9 s are complete, and frames up to 4.4 s are final.
    pipe = io.BytesIO(encode_wav(tiny.synthesize_clip(5.5, EVENTS[:4]), data_size=0x80000000))
    printed_before_end = []

    def read_or_interrupt(size):
        content = pipe.read(min(size, 500))
        if not content:
            printed_before_end.extend(capsys.readouterr().out.splitlines())
            raise KeyboardInterrupt
        return content

    stdin = SimpleNamespace(
        buffer=SimpleNamespace(read=pipe.read, read1=read_or_interrupt), isatty=lambda: False
    )
    monkeypatch.setattr(sys, "stdin", stdin)
    error, printed_after_end = run_cli("predict", tiny.SAVED_MODEL, "-", "--format", "audacity")
    assert (error, len(printed_before_end), len(printed_after_end.splitlines())) == (None, 3, 1)
