"""Feeds a parser mutations of valid files. Anything but a result or a HarnessError is a failure.

python -m tests.fuzzing label_tables textgrids --seconds 600
"""

import argparse
import io
import json
import random
import re
import resource
import signal
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness import HarnessError, tables
from harness.tables.clip_tables import read_spans
from tests import tiny
from tests.tables import label_formats

MAX_MEMORY_BYTES = 4 * 2**30
TIMEOUT_SECONDS = 20
TOKENS = [
    *"\t\n\r,;:.\"'\\/-#&*!?[]{}()|>%@= 0é\0\ufeff",
    *("", "nan", "inf", "1e999", "-1", "0", "1", "7", "0.5", "1e-9", "99999", "9" * 30, "9" * 5000),
    *("null", "true", "[]", "{}", "[[1]]", "{name: 1}", "<<: ", "*a", "&a ", "..", "~", "~x", "NA"),
    *("name", "sweep", "where", "members", "teacher", "start", "labels", "folders", "x" * 300),
    *("Total", "UNK", "POS", "1:02", "5 ms", "(ms)", "duration", "file", "a.wav", "XFD1048576"),
]
WORD = re.compile(rb"[\w.]+")
EXTERNAL_PATH = re.compile(rb"(?<!\w)/|\.\.|~[^x]")
EVENTS = [(0.5, 1.5, "dog"), (2.0, 2.0, "click")]


class Target(NamedTuple):
    """A parser, valid inputs for it as text or bytes, and the path that it reads them from."""

    parse: Callable
    samples: list
    filename: str = "input.txt"


def mutate(content, rng):
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        words = [match.span() for match in WORD.finditer(content)] or [(0, 0)]
        start = rng.randrange(len(content) + 1)
        start, end = rng.choice([*[rng.choice(words)] * 4, (start, start + rng.randrange(9))])
        pieces = [*[rng.choice(TOKENS).encode()] * 3, content[slice(*rng.choice(words))]]
        pieces += [rng.choice([rng.randbytes(2), content[start : start + 80] * rng.randrange(4)])]
        content = content[:start] + rng.choice(pieces) + content[end:]
    return content


def read_label_file(path):
    labels = tables.read_labels(path)
    if labels.events is not None:
        labels.events.merged()


def make_samples(directory, *format_names):
    writers = (label_formats.FORMATS[name] for name in format_names)
    return [write(directory, "a", EVENTS).read_bytes() for write in writers]


def make_label_tables_target(directory):
    samples = [
        *make_samples(directory, "desed", "raven", "raven sequence", "das", "audioset"),
        'Title\nfilename;Event labels;site\n"a;1.wav";dog,cat;x\nb.wav;;y\nTotal;2\n',
        "file,start (ms),duration,Species,Confidence\na,500,0:01.5,'=owl,0.5\nb,,,,\n",
        "Audiofilename,Starttime,Endtime,WREN,OWL\na.wav,1.0,2.0,POS,NEG\na.wav,3,4,UNK,POS\n",
        "file,onset,offset,label,verdict,site,split\na,1,2,owl,yes,x,train\nb,1,2,owl,no,y,test\n",
        'file,tags,valid\na,"Baby cry, infant cry",y\nb,nocall,n\n',
        "filename,wren,owl\na.wav,1,0\nb.wav,1,1\n",
        'Selection\tBegin Time (s)\tEnd Time (s)\tBird\tnote\n1\t1.0\t2.0\t"chip" call\tx\n',
    ]
    return Target(read_label_file, samples)


def make_event_lists_target(directory):
    samples = make_samples(directory, "audacity with scores", "spaces", "sed_eval", "tut")
    return Target(
        read_label_file,
        [
            *samples,
            "0,5\t1,5\tdog\n\\\t100\t200\n2\t2\t\n",
            "1\t2\towl\tconfidence=0.5\n",
            "1,2,owl\n",
        ],
    )


def make_clip_tables_target(directory):
    def parse(path):
        for read in (read_spans, lambda path: tables.read_groups(path, "site")):
            with suppress(HarnessError):
                read(path)
        tables.read_durations(path)

    return Target(parse, ["filename;duration;site;onset\na.wav;1,5;x;0\nb.wav;1:00;y;2\n"])


def make_textgrids_target(directory):
    short_format = (
        '"ooTextFile"\n"TextGrid"\n\n0\n9\n<exists>\n1\n"IntervalTier"\n"a"\n0\n9\n1\n0\n9\n"x"\n'
    )
    return Target(
        read_label_file, [*make_samples(directory, "textgrid"), short_format], "a.TextGrid"
    )


def make_json_labels_target(directory):
    detection = {"onset": 1.0, "offset": 2.0, "event_label": "owl", "confidence": 0.5}
    detections = json.dumps({"model": {}, "files": {"a.wav": [detection]}})
    return Target(read_label_file, [*make_samples(directory, "label studio"), detections], "a.json")


def make_workbooks_target(directory):
    """Mutates the sheet's XML, since a mutation of the archive would only fail its checksum."""
    sheet_name = "xl/worksheets/sheet1.xml"
    archive = zipfile.ZipFile(io.BytesIO(*make_samples(directory, "workbook")))
    members = {name: archive.read(name) for name in archive.namelist()}

    def parse(path):
        with zipfile.ZipFile(directory / "a.xlsx", "w") as workbook:
            for name, content in {**members, sheet_name: path.read_bytes()}.items():
                workbook.writestr(name, content)
        read_label_file(directory / "a.xlsx")

    return Target(parse, [members[sheet_name]])


def make_score_files_target(directory):
    def parse(path):
        tables.is_score_file(path)
        tables.read_score_file(path)

    return Target(parse, ["onset\toffset\ta\tb\n0.0\t0.5\t0.1\t1e-3\n0.5\t1.0\t0.9\t1\n"])


def make_audio_files_target(directory):
    from harness.audio import inspect_audio
    from tests.data.audio_files import build_fuzzing_samples

    return Target(inspect_audio, build_fuzzing_samples(directory), "input.wav")


def make_data_directory_target(directory):
    """Mutates one label file among others, for `data init` and then `data check`."""
    from harness.data.sources.discovery import DatasetDiscovery
    from harness.data.sources.loading import check_dataset

    def parse(path):
        config = DatasetDiscovery(directory, directory).config
        check_dataset(tiny.write_yaml(directory / "dataset.yaml", config))

    samples = make_samples(directory, "desed", "raven sequence", "tut", "audacity")
    rows = "".join(
        f"{n},1,2,dog,{v},{n},{s}\n" for n, v, s in [("a", "y", "test"), ("b", "y", "train")]
    )
    samples.append(f"file,onset,offset,label,verdict,site,split\n{rows}")
    for path in directory.iterdir():
        path.unlink()
    for seed, name in enumerate(["a", "b", "site/a", "site/c"]):
        tiny.write_audio(directory / f"{name}.wav", tiny.synthesize_noise(3, seed))
        (directory / f"{name}.txt").write_text("1\t2\tdog\n")
    return Target(parse, samples, "a.txt")


def make_dataset_file_target(directory):
    from harness.data.sources.loading import check_dataset

    def parse(path):
        # A mutation such as `audio: /` would have it search the whole disk.
        if EXTERNAL_PATH.search(path.read_bytes()):
            raise HarnessError("The input may name a path outside the scratch directory.")
        check_dataset(path, lambda name: directory / f"{name}.json")

    tiny.write_data(directory)
    (directory / "spans.tsv").write_text("filename\tonset\toffset\nweak_00000\t0\t1\n")
    all_splits = (directory / "dataset.yaml").read_text()
    samples = [
        f"{all_splits}rename: {{low: deep}}\nexclude: [weak_00001.wav]\ntests: {{more: []}}\n",
        "weak: [{audio: weak, labels: weak.tsv, annotated_spans: spans.tsv}]\nseed: 1\n"
        "strong: {audio: strong, labels: strong.tsv, annotated_classes: [low, high]}\n"
        "classes: [low, high]\nsite_pattern: '_0*([0-9]+)'\nselect_share: 0.2\n",
        "strong: {audio: strong, labels: strong.tsv, columns: {onset: onset, label: event_label},\n"
        "  time_unit: 1 Hz, channel: 1, site_column: filename}\nunknown_labels: [high]\n",
        "strong: {audio: ., labels: strong.tsv, directories: [strong], skip_directories: [test],\n"
        "  rows: {event_label: [low]}, ignore_columns: [a], site: x, metadata: weak.tsv}\n",
        "desed: weak\nname: x\n",
    ]
    return Target(parse, samples)


def make_recipe_target(directory):
    from harness.experiment.plan import RunOptions, make_plan
    from harness.experiment.store import Store

    data, store = tiny.write_data(directory / "data"), Store.open(directory / "store")
    scales = {"demo": {"stages.students.sweep.fold": [0, 1], "stages.teacher.augment.0.alpha": 1}}
    top = {"scales": scales, "metrics": ["psds1"], "window_seconds": 2, "decoder": "median_filter"}
    sample = tiny.write_recipe(directory, **top).read_text()
    return Target(
        lambda path: make_plan(RunOptions(path, data, "demo", device="cpu"), store), [sample]
    )


TARGETS = {
    "label_tables": make_label_tables_target,
    "event_lists": make_event_lists_target,
    "clip_tables": make_clip_tables_target,
    "textgrids": make_textgrids_target,
    "json_labels": make_json_labels_target,
    "workbooks": make_workbooks_target,
    "score_files": make_score_files_target,
    "audio_files": make_audio_files_target,
    "data_directory": make_data_directory_target,
    "dataset_file": make_dataset_file_target,
    "recipe": make_recipe_target,
}


class ParserTimeout(BaseException):
    """Not an `Exception`, so that no parser catches it."""


def fuzz(name, directory, iterations, seed=0):
    """Try one input for each item of `iterations`. Return the accepted and rejected counts."""
    target = TARGETS[name](directory)
    samples = [sample.encode() if isinstance(sample, str) else sample for sample in target.samples]
    rng, path = random.Random(seed), directory / target.filename
    accepted_count = rejected_count = 0
    for _ in iterations:
        content = mutate(rng.choice(samples), rng)
        path.write_bytes(content)
        try:
            target.parse(path)
            accepted_count += 1
        except (HarnessError, OSError):  # the command prints both as one message
            rejected_count += 1
        except BaseException as error:
            error.add_note(f"The input: {content[:3000]!r}")
            raise
    return accepted_count, rejected_count


def iterate_for(seconds):
    """Yield for `seconds`, and raise `ParserTimeout` in an iteration that takes too long."""

    def raise_timeout(*_):
        raise ParserTimeout

    signal.signal(signal.SIGALRM, raise_timeout)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        signal.alarm(TIMEOUT_SECONDS)
        yield
    signal.alarm(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="+", choices=[*TARGETS, "all"])
    parser.add_argument("--seconds", type=float, default=600, help="for each parser")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    for name in TARGETS if "all" in arguments.parsers else arguments.parsers:
        with tempfile.TemporaryDirectory() as directory:
            counts = fuzz(name, Path(directory), iterate_for(arguments.seconds), arguments.seed)
        print(f"{name}: {counts[0]} inputs accepted, {counts[1]} rejected", flush=True)


if __name__ == "__main__":
    main()
