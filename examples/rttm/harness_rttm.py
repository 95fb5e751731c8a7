"""RTTM, the format of speaker diarization, as a label format."""

from collections import defaultdict

import harness
from harness.tables import Event, Events, LabelFormat, Labels, read_text


class Rttm(LabelFormat):
    """RTTM's SPEAKER lines, with each speaker as a class."""

    suffixes = (".rttm",)

    def read(self, path, options):
        events = defaultdict(list)
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if line.split()[:1] != ["SPEAKER"]:
                continue
            try:
                _, clip, _, start, duration, _, _, speaker, *_ = line.split()
                onset, offset = float(start), round(float(start) + float(duration), 6)
            except ValueError as error:
                raise harness.HarnessError(f"{path}, line {number}: {error}.") from None
            events[clip].append(Event(onset, offset, speaker))
        return Labels.from_events("RTTM", Events.from_clips(events, source=str(path)), options)

    def write(self, stream, events):
        for clip, clip_events in events.group_by_clip().items():
            for event in clip_events:
                times = f"{event.onset:.3f} {event.offset - event.onset:.3f}"
                stream.write(f"SPEAKER {clip} 1 {times} <NA> <NA> {event.event_label} <NA> <NA>\n")


@harness.hookimpl
def register_label_formats():
    return {"rttm": Rttm}
