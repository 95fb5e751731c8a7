"""Start times, time zones and sites."""

import struct

import pytest

import harness
from harness.audio.start_times import (
    parse_metadata_start,
    parse_recorder_name,
    read_recorder_metadata,
)
from harness.survey.context import ContextOptions
from tests import tiny


@pytest.mark.parametrize(
    ("name", "recorder", "start"),
    [
        ("20240301_050000.WAV", "", "2024-03-01T05:00:00"),
        ("20240301_050000T.WAV", "", "2024-03-01T05:00:00"),
        ("24F3190361DA539A_20240301_050000.WAV", "24F3190361DA539A", "2024-03-01T05:00:00"),
        ("5E0BE100.WAV", "", "2020-01-01T00:00:00+00:00"),
        ("POND-2_20240601_140505.wav", "POND-2", "2024-06-01T14:05:05"),
        ("POND_0+1_20161023$195550.wav", "POND", "2016-10-23T19:55:50"),
        ("POND__1__20161023_195550_250.wav", "POND", "2016-10-23T19:55:50.250000"),
        ("SwiftOne_20220719_000000_-0400.wav", "SwiftOne", "2022-07-19T00:00:00-04:00"),
        ("S1_20220719_000000(+0530).wav", "S1", "2022-07-19T00:00:00+05:30"),
        ("S1_20220719_000000Z.flac", "S1", "2022-07-19T00:00:00+00:00"),
        ("S1_20220719_050000_Zurich.wav", "S1", "2022-07-19T05:00:00"),
        ("S1_20220719_050000-0600.wav", "S1", "2022-07-19T05:00:00"),
        ("2022-07-19T05-00-00-0600.wav", "", "2022-07-19T05:00:00-06:00"),
        ("67416073.200102030405.wav", "67416073", "2020-01-02T03:04:05"),
        ("20241301_050000.wav", "", None),
        ("60123456.wav", "", None),
        ("ZOOM0001.WAV", "", None),
    ],
)
def test_parse_recorder_name(name, recorder, start):
    actual_recorder, actual_start = parse_recorder_name(name)
    assert (actual_recorder, actual_start and actual_start.isoformat()) == (recorder, start)


@pytest.mark.parametrize(
    ("chunk_id", "content", "start"),
    [
        (
            b"guan",
            b"GUANO|Version: 1.0\nTimestamp: 2024-03-01T05:00:00.5Z",
            "05:00:00.500000+00:00",
        ),
        (b"guan", b"Timestamp:2024-03-01 05:00:00-4:00\n", "05:00:00-04:00"),
        (b"guan", b"Timestamp: 2024-03-01T05:00:00", "05:00:00"),
        (b"LIST", b"INFOICMTRecorded at 05:00:00 01/03/2024 (UTC) by AudioMoth", "05:00:00+00:00"),
        (b"LIST", b"INFOICMTRecorded at 05:00:00 01/03/2024 (UTC-3:30) by", "05:00:00-03:30"),
        (b"bext", bytes(320) + b"2024-03-0105:00:00" + bytes(264), "05:00:00"),
        (b"bext", bytes(320) + b"2024:03:0105.00.00" + bytes(264), "05:00:00"),
        (b"bext", bytes(602), None),
    ],
)
def test_parse_metadata_start(tmp_path, chunk_id, content, start):
    path = tiny.write_audio(tmp_path / "a.wav", tiny.synthesize_noise(0.1))
    path.write_bytes(path.read_bytes() + chunk_id + struct.pack("<I", len(content)) + content)
    actual = parse_metadata_start(read_recorder_metadata(path))
    assert (actual and actual.isoformat()) == (start and f"2024-03-01T{start}")


def get_context(name, metadata_start=None, **options):
    return ContextOptions(**options).get_context(name, f"/data/marsh/{name}", metadata_start)


def test_clock_time_follows_daylight_saving_time():
    context = get_context("20241027_003000.WAV", recorder_timezone="UTC", timezone="Europe/Berlin")
    assert context.format_clock_time(0) == "2024-10-27T02:30:00.000+02:00"
    assert context.format_clock_time(3600.25) == "2024-10-27T02:30:00.250+01:00"


def test_start_comes_from_pattern_then_metadata_then_name():
    name, metadata = "01.02.24/0730_20240301_050000.wav", "2024-05-05T05:05:05"
    assert str(get_context(name).start) == "2024-03-01 05:00:00"
    assert str(get_context(name, metadata).start) == "2024-05-05 05:05:05"
    context = get_context(name, metadata, time_pattern="%d.%m.%y/%H%M")
    assert str(context.start) == "2024-02-01 07:30:00"


@pytest.mark.parametrize(
    ("name", "pattern", "site"),
    [
        ("north/card1/S1_20240301_050000.wav", None, "north"),
        ("Data/S1_20240301_050000.wav", None, "S1"),
        ("20240301/20240301_050000.WAV", None, "marsh"),
        ("north/card1/a.wav", r"card(\d)", "1"),
        ("a.wav", "marsh|fen", "marsh"),
    ],
)
def test_site(name, pattern, site):
    assert get_context(name, site_pattern=pattern).site == site


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timezone": "Europe/Berlin"}, "Give --recorder-timezone"),
        ({"recorder_timezone": "Europe/Berlin"}, "skips or repeats"),
        ({"timezone": "Mars/Olympus"}, "takes a name such as"),
        ({"time_pattern": "%Y%m%d"}, "needs a date and an hour"),
        ({"time_pattern": "%Y-%m-%d %H"}, "matches no time"),
        ({"site_pattern": "("}, "not a regular expression"),
        ({"site_pattern": "fen"}, "does not match"),
    ],
)
def test_context_rejects_invalid_options(options, message):
    with pytest.raises(harness.HarnessError, match=message):
        get_context("20241027_023000.WAV", **options)
