"""Decoding: every sample of a file is read, whatever its header declares."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.audio import (
    AudioArray,
    AudioError,
    AudioFile,
    find_audio,
    info_cache,
    inspect_audio,
    percent_encode_filename,
)
from harness.storage.hashing import hash_json
from tests.data import audio_files
from tests.tiny import SAMPLE_RATE, synthesize_noise, synthesize_tone, write_audio

WAV_SUBTYPES = ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"]
METADATA_CHUNKS = [
    b"",
    audio_files.build_chunk(b"LIST", b"INFOICMT\3\0\0\0ab\0"),
    audio_files.build_chunk(b"guan", b"GUANO|Version: 1.0\n" * 400),
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """For property tests, which cannot use a function-scoped fixture."""
    return tmp_path_factory.mktemp("audio")


def read_samples(path, sample_rate=SAMPLE_RATE):
    return AudioFile.open(path).read(sample_rate)


@pytest.mark.parametrize(
    ("name", "sample_rate", "channel_count", "subtype"),
    [
        ("a.wav", 44100, 2, "PCM_16"),
        ("a.WAV", 96000, 6, "PCM_24"),
        ("a.wav", 8000, 1, "FLOAT"),
        ("a.rf64", 8000, 2, "PCM_24"),
        ("a.w64", 8000, 1, "PCM_16"),
        ("a.aiff", 8000, 2, "PCM_16"),
        ("a.flac", 48000, 2, "PCM_24"),
        ("a.ogg", 22050, 1, "VORBIS"),
        ("a.mp3", 44100, 2, "MPEG_LAYER_III"),
    ],
)
def test_audio_file_mixes_down_and_resamples(tmp_path, name, sample_rate, channel_count, subtype):
    gains = np.linspace(0.5, 1.5, channel_count + 2)[1:-1]
    samples = synthesize_tone(440, 13, sample_rate)[:, None] * gains
    audio = AudioFile.open(write_audio(tmp_path / name, samples, sample_rate, subtype=subtype))
    assert (audio.duration, audio.sample_rate, audio.notes) == (13, sample_rate, ())
    expected = synthesize_tone(440, 13, 16000)
    np.testing.assert_allclose(audio.read(16000)[999:-999], expected[999:-999], atol=0.02)
    span = audio.span(2, 1).read(16000)
    np.testing.assert_allclose(span[99:-99], expected[32099:47901], atol=0.02)


@pytest.mark.parametrize(
    ("name", "codec", "with_video"),
    [
        ("a.m4a", "aac", False),
        ("a.m4a", "alac", False),
        ("a.wv", "wavpack", False),
        ("a.mp4", "aac", True),
        ("a.mkv", "flac", True),
    ],
)
def test_audio_file_reads_ffmpeg_formats(tmp_path, name, codec, with_video):
    expected = synthesize_tone(441, 4, 16000)
    path = audio_files.write_with_ffmpeg(tmp_path / name, expected, codec, with_video=with_video)
    assert find_audio(tmp_path) == [path]
    audio = AudioFile.open(path)
    assert audio.duration == pytest.approx(4, abs=0.07)
    assert not audio.notes
    np.testing.assert_allclose(audio.read(16000)[999:63000], expected[999:63000], atol=0.05)
    np.testing.assert_allclose(audio.span(2.5, 1).read(16000), expected[40000:56000], atol=0.05)


def test_audio_file_ignores_metadata_that_is_not_utf8(tmp_path):
    path = audio_files.write_with_ffmpeg(tmp_path / "a.m4a", synthesize_noise(2), "alac")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe9vf"))
    assert inspect_audio(path).duration == 1


@given(
    subtype=st.sampled_from(WAV_SUBTYPES),
    channel_count=st.integers(1, 3),
    size=st.one_of(st.integers(0, 3000), st.integers(200_000, 2**32 - 1)),
    metadata=st.sampled_from(METADATA_CHUNKS),
)
def test_wav_with_wrong_data_size_is_read_whole(directory, subtype, channel_count, size, metadata):
    samples = synthesize_noise(channel_count).reshape(-1, channel_count)
    path = write_audio(directory / "a.wav", samples, subtype=subtype)
    expected = inspect_audio(path)
    audio_files.set_wav_data_size(audio_files.append_bytes(path, metadata), size)
    actual = inspect_audio(path)
    assert (actual.duration, actual.content_hash) == (1, expected.content_hash)


@given(
    container=st.sampled_from(
        [("aiff", "FILE"), ("aiff", "LITTLE"), ("w64", "FILE"), ("caf", "FILE"), ("caf", "LITTLE")]
    ),
    subtype=st.sampled_from(["PCM_16", "PCM_24", "PCM_32"]),
    channel_count=st.integers(1, 3),
    size=st.integers(0, 3000),
)
def test_container_with_short_data_size_is_read_whole(
    directory, container, subtype, channel_count, size
):
    (suffix, endian), samples = container, synthesize_noise(channel_count)
    path = directory / f"a.{suffix}"
    write_audio(path, samples.reshape(-1, channel_count), subtype=subtype, endian=endian)
    expected = inspect_audio(path)
    actual = inspect_audio(audio_files.set_container_data_size(path, size))
    assert (actual.duration, actual.content_hash) == (1, expected.content_hash)
    assert "holds 1.0 s" in actual.notes[0]


@pytest.mark.parametrize("size", [16000, 100])
def test_aiff_metadata_is_not_read_as_samples(tmp_path, size):
    path = write_audio(tmp_path / "a.aiff", synthesize_noise(1))
    expected = read_samples(path)
    audio_files.append_bytes(path, b"ID3 " + (9000).to_bytes(4) + b"x" * 9000)
    audio_files.set_container_data_size(path, size)
    np.testing.assert_array_equal(read_samples(path), expected)


@pytest.mark.parametrize(
    "trailer",
    [
        *METADATA_CHUNKS,
        b"junk",
        bytes(50_000),
        b"TAG" + bytes(125),
        audio_files.build_id3_tag(9000),
    ],
    ids=lambda trailer: repr(trailer[:4]),
)
def test_wav_trailer_is_not_read_as_samples(tmp_path, trailer):
    path = write_audio(tmp_path / "a.wav", synthesize_noise(1))
    expected = inspect_audio(path)
    assert inspect_audio(audio_files.append_bytes(path, trailer)) == expected


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFFFFF, 16044])
def test_wav_with_placeholder_or_file_size_gets_no_note(tmp_path, size):
    path = write_audio(tmp_path / "a.wav", synthesize_noise(1))
    expected = inspect_audio(path)
    assert inspect_audio(audio_files.set_wav_data_size(path, size)) == expected


@pytest.mark.parametrize("size", [16000, 0])
def test_wav_with_wrong_block_alignment_is_read_whole(tmp_path, size):
    path = write_audio(tmp_path / "a.wav", synthesize_noise(1))
    expected, content = read_samples(path), bytearray(path.read_bytes())
    content[32] = 4  # bytes per frame; 16-bit mono has 2
    path.write_bytes(content)
    np.testing.assert_array_equal(read_samples(audio_files.set_wav_data_size(path, size)), expected)


def test_wav_over_4_gb_with_wrapped_size_is_read_whole(tmp_path):
    path = write_audio(tmp_path / "a.wav", synthesize_noise(1))
    expected, content = read_samples(path), path.read_bytes()
    with path.open("r+b") as file:
        file.seek(0, os.SEEK_END)
        file.write(content[44:])
        file.seek(44 + 2**32)  # a sparse file
        file.write(content[44:])
    audio = AudioFile.open(path)
    assert audio.duration == 2**31 / SAMPLE_RATE + 1
    np.testing.assert_array_equal(audio.span(audio.duration - 1, 1).read(SAMPLE_RATE), expected)


def test_compressed_wav_with_stale_size_is_read_whole(tmp_path):
    path = write_audio(tmp_path / "a.wav", synthesize_noise(10), subtype="IMA_ADPCM")
    audio_files.set_wav_data_size(path, 2560)
    assert inspect_audio(path).duration == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("declared_seconds", [0, 1, 6])
def test_flac_with_wrong_length_is_read_whole(tmp_path, declared_seconds):
    path = write_audio(tmp_path / "a.flac", synthesize_noise(3))
    expected = inspect_audio(path)
    actual = inspect_audio(audio_files.set_flac_frame_count(path, declared_seconds * SAMPLE_RATE))
    assert (actual.duration, actual.content_hash) == (3, expected.content_hash)
    assert len(actual.notes) == bool(declared_seconds)


@pytest.mark.parametrize("has_cover", [False, True])
@pytest.mark.parametrize("has_xing_frame", [False, True])
@pytest.mark.parametrize(
    ("bitrate_mode", "first_gain"), [("CONSTANT", 1), ("VARIABLE", 0), ("VARIABLE", 30)]
)
def test_mp3_length_is_measured(tmp_path, bitrate_mode, first_gain, has_xing_frame, has_cover):
    samples = synthesize_noise(4, rate=44100) * 0.3
    samples[:22050] *= first_gain
    options = {"bitrate_mode": bitrate_mode, "compression_level": 0.5}
    path = write_audio(tmp_path / "a.mp3", samples, 44100, **options)
    content = path.read_bytes()
    content = content if has_xing_frame else audio_files.remove_xing_frame(content)
    path.write_bytes(audio_files.build_id3_tag(200_000) * has_cover + content)
    assert inspect_audio(path).duration == pytest.approx(4, abs=0.06)


@pytest.mark.parametrize(
    ("suffix", "sample_rates"),
    [(".mp3", [44100] * 3), (".mp3", [44100, 32000, 44100]), (".ogg", [8000] * 3)],
)
def test_joined_files_are_read_whole(tmp_path, suffix, sample_rates):
    path = tmp_path / f"a{suffix}"
    parts = [write_audio(path, synthesize_tone(440, 2, r), r).read_bytes() for r in sample_rates]
    path.write_bytes(b"".join(parts))
    audio = AudioFile.open(path)
    assert audio.duration == pytest.approx(6, abs=0.25)
    samples = audio.read(sample_rates[0])
    span = audio.span(5, 0.5).read(sample_rates[0])
    np.testing.assert_allclose(span, samples[5 * sample_rates[0] :][: len(span)], atol=0.01)
    assert span.std() == pytest.approx(0.21, abs=0.02)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".mp3", ".aiff"])
def test_truncated_file_is_read_and_named(tmp_path, suffix):
    path = write_audio(tmp_path / f"cut{suffix}", synthesize_noise(20))
    expected = read_samples(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    info = inspect_audio(path)
    assert info.is_truncated
    assert f"cut{suffix} is truncated" in info.notes[0]
    assert 8 < info.duration <= 10
    np.testing.assert_allclose(read_samples(path)[:64000], expected[:64000], atol=1e-4)


def test_inspect_audio_names_unusable_files(tmp_path):
    write_audio(tmp_path / "no_samples.wav", np.zeros(0))
    (tmp_path / "no_bytes.wav").touch()
    write_audio(tmp_path / "nan.wav", [0.1, np.nan], subtype="FLOAT")
    (tmp_path / "zeros.m4a").write_bytes(bytes(64))
    audio_files.write_with_ffmpeg(tmp_path / "mute.mp4", None, None, with_video=True)
    joined = write_audio(tmp_path / "joined.wav", synthesize_noise(1))
    audio_files.append_bytes(joined, joined.read_bytes())
    reasons = {
        "no_samples.wav": "it is empty",
        "no_bytes.wav": "it is empty",
        "zeros.m4a": "Invalid data",
        "mute.mp4": "it has no audio stream",
        "joined.wav": "a second WAV file starts at byte 16044",
        "absent.wav": "No such file",
    }
    for name, reason in reasons.items():
        with pytest.raises(AudioError, match=f"{name} cannot be read as audio: {reason}"):
            inspect_audio(tmp_path / name)
    with pytest.raises(AudioError, match=r"nan\.wav holds samples that are NaN"):
        inspect_audio(tmp_path / "nan.wav")


def test_playlist_does_not_open_other_files(tmp_path):
    write_audio(tmp_path / "other.wav", synthesize_noise(1))
    (tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(AudioError, match=r"a\.mp3 cannot be read"):
        inspect_audio(tmp_path / "a.mp3")


@given(st.dictionaries(st.integers(1, 30), st.integers(2, 200), max_size=4))
def test_audiomoth_skipped_periods_keep_their_time(directory, skips):
    samples = synthesize_noise(1)
    name = f"{hash_json(skips)}_050000T.WAV"
    audio = AudioFile.open(audio_files.write_triggered(directory / name, samples, skips))
    assert round(audio.duration * SAMPLE_RATE) == len(samples) + 256 * sum(skips.values())
    restored = audio.read(SAMPLE_RATE)
    np.testing.assert_allclose(restored[:234], samples[:234], atol=1e-4)
    np.testing.assert_allclose(restored[-500:], samples[-500:], atol=1e-4)
    assert restored.std() == pytest.approx(samples.std(), rel=0.15)
    np.testing.assert_array_equal(audio.span(0.5, 0.4).read(SAMPLE_RATE), restored[4000:7200])


def test_audiomoth_marker_past_the_limit_is_rejected(tmp_path):
    path = audio_files.write_triggered(tmp_path / "050000T.WAV", synthesize_noise(1), {2: 2**31})
    with pytest.raises(AudioError, match="AudioMoth markers"):
        AudioFile.open(path)


@pytest.mark.parametrize("factor", [1, 8, 10])
def test_guano_time_expansion_is_undone(tmp_path, factor):
    samples = synthesize_noise(1)
    path = audio_files.write_time_expanded(tmp_path / "a.wav", samples, factor)
    np.testing.assert_allclose(read_samples(path), samples, atol=1e-4)
    assert len(AudioFile.open(path).notes) == (factor > 1)


def test_guano_factor_is_ignored_if_the_header_has_the_real_rate(tmp_path):
    path = write_audio(tmp_path / "a.wav", synthesize_noise(1))
    audio_files.append_bytes(path, audio_files.build_chunk(b"guan", b"Samplerate: 8000\nTE: 10"))
    assert AudioFile.open(path).duration == 1


def test_content_hash_depends_only_on_samples(tmp_path):
    samples = (synthesize_noise(1) * 2**15).astype(np.int16)
    wav, flac = (inspect_audio(write_audio(tmp_path / n, samples)) for n in ("a.wav", "a.flac"))
    assert wav == flac
    assert inspect_audio(write_audio(tmp_path / "b.wav", samples[::-1])) != wav
    assert inspect_audio(write_audio(tmp_path / "c.wav", np.zeros(9))).silent


def test_opposite_phase_files_are_neither_silent_nor_equal(tmp_path):
    mono = [(synthesize_noise(1, seed) * 2**15).astype(np.int16) for seed in (0, 1)]
    first, second = (inspect_audio(write_audio(tmp_path / "a.wav", np.c_[x, -x])) for x in mono)
    assert not first.silent
    assert first.content_hash != second.content_hash


def test_channel_selects_one_channel(tmp_path):
    samples = synthesize_noise(3).reshape(-1, 3)
    path = write_audio(tmp_path / "a.wav", samples, subtype="FLOAT")
    for audio in (AudioFile.open(path, 2).span(0, 1), AudioArray(samples, SAMPLE_RATE, 2)):
        np.testing.assert_array_equal(next(audio.blocks(SAMPLE_RATE)), samples[:, 1])
    for channel in (0, 4):
        with pytest.raises(AudioError, match=f"a.wav has no channel {channel}: it has 3"):
            AudioFile.open(path, channel)


def test_audio_array_accepts_integers_and_either_channel_axis():
    samples = synthesize_tone(440, 1)
    stereo = np.stack([samples, samples])
    for array in (samples.astype(float), stereo, stereo.T, (samples * 2**15).astype(np.int16)):
        actual = np.concatenate(list(AudioArray(array, 8000).blocks(8000)))
        np.testing.assert_allclose(actual, samples, atol=1e-4)


def test_find_audio_visits_linked_directories_once(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.wav").touch()
        for other in ("a", "b", "c", "."):
            (tmp_path / name / f"to_{other}").symlink_to(tmp_path / other)
    assert find_audio(tmp_path) == [tmp_path / name / f"{name}.wav" for name in "abc"]
    assert sorted(path.name for path in find_audio(tmp_path / "a")) == ["a.wav", "b.wav", "c.wav"]


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
def test_non_utf8_filename_is_read_and_cached(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(info_cache, "MIN_FILE_AGE_SECONDS", -1)
    path = tmp_path / (os.fsdecode(b"m\xe9sange") + suffix)
    write_audio(tmp_path / f"a{suffix}", synthesize_noise(1)).rename(path)
    assert percent_encode_filename(path.name) == f"m%E9sange{suffix}"
    assert info_cache.inspect_audio_files([path], tmp_path / "cache.json")[path].duration == 1
    monkeypatch.delattr(info_cache, "inspect_audio")
    assert info_cache.inspect_audio_files([path], tmp_path / "cache.json")[path].duration == 1


def test_info_cache_of_an_older_release_is_ignored(tmp_path):
    path = write_audio(tmp_path / "a.wav", synthesize_noise(3))
    stat = path.stat()
    key = f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
    entries = {key: [1.0, "stale", False]}
    cache_path = tmp_path / "cache.json"
    cache_path.write_text(json.dumps({"digest": hash_json(entries), "files": entries}))
    assert info_cache.inspect_audio_files([path], cache_path)[path].duration == 3


def test_plain_wav_imports_neither_pyav_nor_torch(tmp_path):
    path = write_audio(tmp_path / "a.wav", synthesize_noise(1))
    script = (
        "import sys, pathlib, harness.data.windows.time_grid, harness.audio as audio\n"
        "audio.AudioFile.open(pathlib.Path(sys.argv[1])).read(16000)\n"
        "assert not {'av', 'torch'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
