"""The event record, and its optional fields through readers, writers and merges."""

import pytest

from harness.tables import Event, Events, read_events, write_events

BOUNDED = Event(1, 2, "wren", low_frequency=300, high_frequency=3000)


def test_event_unpacks_as_times_and_label():
    assert tuple(BOUNDED) == (1, 2, "wren")
    assert tuple(Event(1, 2, "wren", 0.5, channel=2)) == (1, 2, "wren")


def test_events_round_trip_records_and_export_triples():
    records = {"a": [Event(1, 2, "wren", 0.5, 2, 300, 3000), Event(3, 4, "owl", 0.25)], "b": []}
    events = Events.from_clips(records)
    assert events.group_by_clip() == records
    assert events.by_clip() == {"a": [(1, 2, "wren"), (3, 4, "owl")], "b": []}


def test_concatenate_keeps_bounds_of_some_parts():
    parts = [Events.from_clips({"a": [BOUNDED]}), Events.from_clips({"b": [(3, 4, "owl")]})]
    assert list(Events.concatenate(parts)) == [BOUNDED, Event(3, 4, "owl")]


def test_merged_event_covers_both_bounds():
    overlapping = [Event(1, 3, "wren", None, 1, 300, 900), Event(2, 4, "wren", None, 2, 500, 2000)]
    merged, _ = Events.from_clips({"a": overlapping}).merged()
    assert list(merged) == [Event(1, 4, "wren", None, None, 300, 2000)]


@pytest.mark.parametrize(
    "text",
    [
        "1\t2\twren\n\\\t300.0\t3000.0\n3\t4\towl\n",
        "1\t2\twren\n\\\t300,0\t3000,0\n3\t4\towl\n\\\t-1\t-1\n",
        "start,end,label,low_freq,high_freq\n1,2,wren,300,3000\n3,4,owl,,\n",
        "start,end,label,Low Freq (kHz),High Freq (kHz)\n1,2,wren,0.3,3\n3,4,owl,,\n",
    ],
)
def test_read_events_fills_frequency_bounds(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert list(read_events(tmp_path / "a.txt")) == [BOUNDED, Event(3, 4, "owl")]


@pytest.mark.parametrize(
    ("format_name", "name", "event"),
    [
        ("audacity", "a.txt", BOUNDED),
        ("raven", "a.txt", Event(1, 2, "wren", 0.5, 2, 300, 3000)),
        ("json", "a.json", Event(1, 2, "wren", 0.5, 2, 300, 3000)),
    ],
)
def test_write_events_keeps_optional_fields(tmp_path, format_name, name, event):
    write_events(tmp_path / name, Events.from_clips({"a": [event]}), format_name)
    assert list(read_events(tmp_path / name)) == [event]
