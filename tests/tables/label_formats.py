"""Writes one recording's events in each label format, as the tool of that format does."""

import json

import openpyxl

RAVEN_HEADER = "Selection\tView\tBegin Time (s)\tEnd Time (s)"


def make_text_writer(filename, header, row):
    """Return a writer whose `filename`, `header` and `row` are format strings."""

    def write(directory, clip, events):
        lines = [header] if header else []
        for number, (onset, offset, label) in enumerate(events, 1):
            times = {"on": onset, "off": offset, "run_on": onset + 600, "run_off": offset + 600}
            lines.append(row.format(clip=clip, number=number, label=label, **times))
        path = directory / filename.format(clip=clip)
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return path

    return write


def format_textgrid(tiers):
    """Return Praat's long text format. A tier whose events are all points is a point tier."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", "xmax = 5000"]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for tier_number, (name, events) in enumerate(tiers.items(), 1):
        has_points = all(onset == offset for onset, offset, _ in events)
        tier_class, entry_name = (
            ("TextTier", "points") if has_points else ("IntervalTier", "intervals")
        )
        lines += [f"item [{tier_number}]:", f'class = "{tier_class}"', f'name = "{name}"']
        lines += ["xmin = 0", "xmax = 5000", f"{entry_name}: size = {len(events)}"]
        for number, (onset, offset, label) in enumerate(events, 1):
            lines.append(f"{entry_name} [{number}]:")
            if has_points:
                lines += [f"number = {onset}", f'mark = "{label}"']
            else:
                lines += [f"xmin = {onset}", f"xmax = {offset}", f'text = "{label}"']
    return "\n".join(lines) + "\n"


def write_textgrid(directory, clip, events):
    path = directory / f"{clip}.TextGrid"
    tiers = {f"tier {index}": [event] for index, event in enumerate(events)}
    path.write_text(format_textgrid(tiers), "utf-8")
    return path


def write_label_studio(directory, clip, events):
    regions = [{"value": {"start": on, "end": off, "labels": [label]}} for on, off, label in events]
    task = {"data": {"audio": f"/data/upload/1/{clip}.wav"}, "annotations": [{"result": regions}]}
    path = directory / f"export-{clip}.json"
    path.write_text(json.dumps([task]), "utf-8")
    return path


def write_workbook(path, sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def write_event_workbook(directory, clip, events):
    return write_workbook(
        directory / f"{clip}.xlsx", {"Labels": [("Start", "End", "Label"), *events]}
    )


FORMATS = {
    "desed": make_text_writer(
        "{clip}.tsv", "filename\tonset\toffset\tevent_label", "{clip}.wav\t{on}\t{off}\t{label}"
    ),
    "audacity": make_text_writer("{clip}_labels.txt", "", "{on}\t{off}\t{label}"),
    "audacity with scores": make_text_writer("{clip}.txt", "", "{on}\t{off}\t{label}\t0.91"),
    "spaces": make_text_writer("{clip}.txt", "", "{on} {off} {label}"),
    "raven": make_text_writer(
        "{clip}.Table.1.selections.txt",
        f"{RAVEN_HEADER}\tSpecies",
        "{number}\tSpectrogram 1\t{on}\t{off}\t{label}",
    ),
    "raven sequence": make_text_writer(
        "night-{clip}.txt",
        f"{RAVEN_HEADER}\tBegin File\tFile Offset (s)\tSpecies",
        "{number}\tSpectrogram 1\t{run_on}\t{run_off}\t{clip}.wav\t{on}\t{label}",
    ),
    "vak": make_text_writer("{clip}.wav.csv", "onset_s,offset_s,label", "{on},{off},{label}"),
    "das": make_text_writer(
        "{clip}_annotations.csv", "name,start_seconds,stop_seconds", "{label},{on},{off}"
    ),
    "sed_eval": make_text_writer("{clip}.txt", "", "audio/park/{clip}.wav\t{on}\t{off}\t{label}"),
    "tut": make_text_writer(
        "{clip}.ann", "", "audio/park/{clip}.wav\tpark\t{on}\t{off}\t{label}\tmixture\t{clip}"
    ),
    "audioset": make_text_writer(
        "strong-{clip}.tsv",
        "segment_id\tstart_time_seconds\tend_time_seconds\tlabel",
        "{clip}\t{on}\t{off}\t{label}",
    ),
    "textgrid": write_textgrid,
    "label studio": write_label_studio,
    "workbook": write_event_workbook,
}
