"""A saved model detects the same events, whatever defect the recording's file has."""

import numpy as np
import pytest

import harness
from harness.audio import AudioFile
from tests.data import audio_files
from tests.tiny import SAVED_MODEL, synthesize_clip, synthesize_noise, write_audio

EVENTS = [(1, 2, "low"), (7, 8, "high")]
SAMPLES = synthesize_clip(10, EVENTS)


@pytest.fixture(scope="module")
def detector():
    return harness.load_model(SAVED_MODEL, "cpu")


def assert_events(detections, expected, tolerance=0.065):
    assert detections["event_label"].tolist() == [label for *_, label in expected]
    times = np.array([event[:2] for event in expected]).reshape(-1, 2)
    np.testing.assert_allclose(
        detections[["onset", "offset"]].to_numpy(float), times, atol=tolerance
    )


def write_wav(directory, samples=SAMPLES):
    return write_audio(directory / "a.wav", samples)


def write_cut_wav(directory):
    path = write_wav(directory)
    path.write_bytes(path.read_bytes()[:-1600])
    return path


WRITERS = {
    "stale_size": lambda d: audio_files.set_wav_data_size(write_wav(d), 16000),
    "zero_size": lambda d: audio_files.set_wav_data_size(write_wav(d), 0),
    "size_off_by_44": lambda d: audio_files.set_wav_data_size(write_wav(d), 160044),
    "doubled_size": lambda d: audio_files.set_wav_data_size(write_wav(d), 320000),
    "cut_end": write_cut_wav,
    "flac_doubled_length": lambda d: audio_files.set_flac_frame_count(
        write_audio(d / "a.flac", SAMPLES), 160000
    ),
    "m4a": lambda d: audio_files.write_with_ffmpeg(d / "a.m4a", SAMPLES, "aac", 8000),
    "video": lambda d: audio_files.write_with_ffmpeg(d / "a.mp4", SAMPLES, "aac", 8000, True),
    "opposite_phase": lambda d: write_wav(d, np.c_[SAMPLES, -SAMPLES]),
    "opposite_phase_with_offsets": lambda d: write_wav(d, np.c_[SAMPLES + 0.05, 0.1 - SAMPLES]),
    "dc_offset": lambda d: write_wav(d, SAMPLES + 0.05),
    "dc_offset_resampled": lambda d: write_audio(
        d / "a.wav", synthesize_clip(10, EVENTS, rate=11025) * 1.1 - 0.3, 11025
    ),
    "time_expanded": lambda d: audio_files.write_time_expanded(d / "a.wav", SAMPLES, 10),
}


@pytest.mark.parametrize("defect", WRITERS)
def test_detections_ignore_file_defects(detector, tmp_path, defect):
    assert_events(detector(WRITERS[defect](tmp_path)), EVENTS)


def test_dc_offset_does_not_change_scores(detector):
    expected = detector.scores(SAMPLES, 8000).values[0]
    np.testing.assert_allclose(detector.scores(SAMPLES + 0.05, 8000).values[0], expected, atol=0.01)


def test_mp3_without_xing_frame_is_detected_to_its_end(detector, tmp_path):
    events = [(1, 2, "low"), (17, 18, "high")]
    options = {"bitrate_mode": "VARIABLE", "compression_level": 0.3}
    path = write_audio(
        tmp_path / "a.mp3", synthesize_clip(20, events, rate=44100), 44100, **options
    )
    path.write_bytes(audio_files.remove_xing_frame(path.read_bytes()))
    assert AudioFile.open(path).duration == pytest.approx(20, abs=0.06)
    # The file does not record the encoder's delay of 25 ms, which can add a frame of 64 ms.
    assert_events(detector(path), events, tolerance=0.129)


def test_audiomoth_events_have_their_real_times(detector, tmp_path):
    path = audio_files.write_triggered(tmp_path / "20240101_050000T.WAV", SAMPLES, {94: 1875})
    assert_events(detector(path), [(1, 2, "low"), (67, 68, "high")])


@pytest.mark.parametrize("seconds", [0.05, 0.1, 0.5, 1, 1.9, 1.95])
def test_short_noise_has_no_events(detector, seconds):
    for seed in range(3):
        assert_events(detector(synthesize_noise(seconds, seed), 8000), [])


def test_event_in_short_file_is_detected(detector):
    events = [(0.4, 0.9, "high")]
    assert_events(detector(synthesize_clip(1.2, events), 8000), events)
