"""Arrays, streams and codecs give the clean file's result, or an error that names the cause."""

import io

import av
import numpy as np
import pytest
import soundfile

import harness
from harness.audio import AudioError, AudioFile
from harness.audio.recordings import read_span
from harness.inference.wav_stream import open_wav_stream
from tests import tiny

RATE = tiny.SAMPLE_RATE
SAMPLES = tiny.synthesize_clip(6, [(1, 2, "low")])
PCM = (SAMPLES * 32767).astype(np.int16)
GUANO = b"guan\x18\0\0\0GUANO|Version: 1\nTE: 10\n"


@pytest.fixture(scope="module")
def detector():
    return harness.load_model(tiny.SAVED_MODEL)


def encode_wav(samples=PCM, leading=b"", trailing=b""):
    soundfile.write(file := io.BytesIO(), samples, RATE, format="WAV")
    body = file.getvalue()[8:36] + leading + file.getvalue()[36:] + trailing
    return b"RIFF" + len(body).to_bytes(4, "little") + body


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_unscaled_samples_are_rejected(detector, dtype):
    with pytest.raises(AudioError, match="scale of"):
        detector(PCM.astype(dtype), RATE)
    with pytest.raises(AudioError, match="scale of"):
        list(detector.stream([PCM.astype(dtype)], RATE))


def test_scaled_samples_and_file_object_give_same_events(detector):
    expected = detector(PCM, RATE)
    assert expected.event_label.tolist() == ["low"]
    for audio in PCM / 32768, PCM.astype(np.int32) << 16, io.BytesIO(encode_wav()):
        assert detector(audio, RATE).equals(expected)


@pytest.mark.parametrize("sample_count", [100, len(PCM)])
@pytest.mark.parametrize("trailing", [b"", b"LIST\4\0\0\0INFO"])
def test_stream_of_joined_files_is_rejected(sample_count, trailing):
    content = 2 * encode_wav(PCM[:sample_count], trailing=trailing)
    with pytest.raises(AudioError, match="more than one WAV"):
        list(open_wav_stream(io.BytesIO(content))[0])


def test_stream_with_samples_after_metadata_is_rejected():
    content = encode_wav(trailing=b"LIST\4\0\0\0INFO") + PCM.tobytes()
    with pytest.raises(AudioError, match="continues after"):
        list(open_wav_stream(io.BytesIO(content))[0])


def test_stream_applies_time_expansion_or_rejects_it():
    for content in encode_wav(leading=GUANO), encode_wav(PCM[:100], trailing=GUANO):
        blocks, sample_rate = open_wav_stream(io.BytesIO(content))
        assert list(blocks)
        assert sample_rate == 10 * RATE
    with pytest.raises(AudioError, match="time expansion of 10"):
        list(open_wav_stream(io.BytesIO(encode_wav(np.tile(PCM, 2), trailing=GUANO)))[0])


def test_digital_silence_has_no_events(detector):
    samples = np.zeros_like(PCM)
    assert detector(io.BytesIO(encode_wav(samples))).empty
    assert not list(detector.stream([samples], RATE))


@pytest.mark.parametrize("subtype", ["GSM610", "G721_32", "IMA_ADPCM", "MS_ADPCM"])
def test_span_of_compressed_wav_equals_whole_file(tmp_path, subtype):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES, RATE, subtype)
    expected = AudioFile.open(path).read(RATE)[3 * RATE : 4 * RATE]
    np.testing.assert_array_equal(read_span(path, 3, 4)[0], expected)


def test_intact_adts_file_has_no_note(tmp_path):
    samples = np.append(np.zeros(20 * RATE), np.tile(SAMPLES, 4)).astype(np.float32)
    with av.open(path := tmp_path / "a.aac", "w", format="adts") as container:
        stream = container.add_stream("aac", rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert AudioFile.open(path).notes == ()


@pytest.mark.parametrize("size_factor", [0.5, 0.98, 1.5, 2])
def test_mp3_of_wrong_size_prints_nothing(tmp_path, capfd, size_factor):
    soundfile.write(path := tmp_path / "a.mp3", SAMPLES, RATE)
    content = path.read_bytes()
    path.write_bytes((2 * content)[: int(size_factor * len(content))])
    assert len(AudioFile.open(path).read(RATE)) > 2 * RATE
    assert not capfd.readouterr().err


def test_expanded_audiomoth_file_has_no_digital_silence(tmp_path):
    comment = b"LIST\x20\0\0\0AudioMoth amplitude threshold 10"
    samples = np.concatenate([PCM, np.zeros_like(PCM), PCM])
    (path := tmp_path / "a.wav").write_bytes(encode_wav(samples, leading=comment))
    audio = AudioFile.open(path)
    assert audio.duration == 18
    assert audio.find_skipped_periods() == [pytest.approx((6, 12), abs=0.04)]
    assert audio.span(7, 4).read(RATE).std() > 0.001
