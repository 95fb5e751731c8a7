import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import yaml

from harness import HarnessError
from harness.data.sources.loading import load_dataset
from harness.tables import Event
from tests.data.audio_files import set_wav_data_size, write_triggered
from tests.tiny import SUPERVISED, synthesize_noise, write_audio, write_yaml

HEADER = "filename\tonset\toffset\tevent_label\n"


def edit_config(directory, drop=(), **changes):
    content = yaml.safe_load((directory / "dataset.yaml").read_text())
    write_yaml(
        directory / "dataset.yaml", {k: v for k, v in (content | changes).items() if k not in drop}
    )


def append_text(path, text):
    path.write_text(path.read_text("utf-8") + text, "utf-8")


def get_names(split):
    return {recording.name for recording in split}


def test_missing_and_truncated_audio_is_reported_in_every_output(dataset_copy, run):
    (dataset_copy / "strong/strong_00000.wav").unlink()
    (dataset_copy / "test/test_00001.wav").unlink()
    truncated = dataset_copy / "test/test_00002.wav"
    truncated.write_bytes(truncated.read_bytes()[:999])
    results = run({"model": SUPERVISED}, data=dataset_copy, max_steps=1)
    output_directory = Path(results["out"])
    assert results["data"]["splits"]["strong"] == {"clips": 15, "missing": 1, "hours": 0.0083}
    assert "test_00002.wav is truncated" in (output_directory / "left_out.txt").read_text()
    assert len((output_directory / "left_out.txt").read_text().splitlines()) == 3
    for name in ("results.json", "table.md", "table.csv", "table.tex", "report.html"):
        assert "test has 6 of 8 clips" in (output_directory / name).read_text()


def test_select_is_held_out_of_training_by_seed(dataset_copy):
    edit_config(dataset_copy, drop=["select"])
    dataset, _ = load_dataset(dataset_copy)
    assert len(dataset.tests["test"]) == 8
    assert len(get_names(dataset.select) | get_names(dataset.training["strong"])) == 16
    assert not get_names(dataset.select) & get_names(dataset.training["strong"])
    assert dataset.select.classes == {"high", "low"}
    assert get_names(load_dataset(dataset_copy)[0].select) == get_names(dataset.select)
    edit_config(dataset_copy, seed=2)
    assert get_names(load_dataset(dataset_copy)[0].select) != get_names(dataset.select)


def test_whole_sites_are_held_out_of_every_training_split(dataset_copy):
    edit_config(dataset_copy, drop=["select", "test"], site_pattern=r"(\d)\.wav")
    dataset, _ = load_dataset(dataset_copy)
    sites = [{recording.site for recording in split} for split in dataset.splits]
    training, select, test = set.union(*sites[:-2]), *sites[-2:]
    assert select and test
    assert not (training & select or training & test or select & test)


def test_silent_clips_train_to_finite_scores(dataset_copy, run):
    for name in ("strong/strong_00000.wav", "test/test_00000.wav"):
        write_audio(dataset_copy / name, np.zeros(16000))
    results = run({"model": SUPERVISED}, data=dataset_copy, max_steps=2)
    assert np.isfinite(results["rows"][0]["psds2"])


def test_wrong_header_is_read_and_noted(dataset_copy):
    expected = load_dataset(dataset_copy)[0].fingerprint
    set_wav_data_size(dataset_copy / "test/test_00000.wav", 64000)
    dataset, _ = load_dataset(dataset_copy)
    assert dataset.fingerprint == expected
    assert any("test_00000.wav is truncated or has a wrong header" in n for n in dataset.notes)


def test_labels_of_triggered_recording_must_be_in_real_time(dataset_copy):
    write_triggered(dataset_copy / "strong/050000T.WAV", synthesize_noise(10), {94: 1875})
    append_text(dataset_copy / "strong.tsv", "050000T.WAV\t67\t68\thigh\n")
    assert max(load_dataset(dataset_copy)[0].training["strong"].durations) == 70
    append_text(dataset_copy / "strong.tsv", "050000T.WAV\t7\t8\thigh\n")
    with pytest.raises(HarnessError, match="event at 7 s lies in a period that the AudioMoth"):
        load_dataset(dataset_copy)


def test_channel_of_a_source_is_read_and_hashed(dataset_copy):
    samples = synthesize_noise(4).reshape(-1, 2)
    write_audio(dataset_copy / "stereo/a.wav", samples, subtype="FLOAT")
    hashes = set()
    for channel in (1, 2):
        edit_config(dataset_copy, unlabeled={"audio": "stereo", "channel": channel})
        split = load_dataset(dataset_copy)[0].training["unlabeled"]
        np.testing.assert_array_equal(split.recordings[0].audio.read(8000), samples[:, channel - 1])
        hashes.add(split.audio_hash)
    assert len(hashes) == 2


def test_source_number_prefixes_names_only_if_they_collide(dataset_copy):
    write_audio(dataset_copy / "more/a.wav", synthesize_noise(1))
    edit_config(dataset_copy, unlabeled=["unlabeled", "more"])
    assert "a.wav" in get_names(load_dataset(dataset_copy)[0].training["unlabeled"])
    write_audio(dataset_copy / "unlabeled/a.wav", synthesize_noise(1, seed=1))
    assert {"1/a.wav", "2/a.wav"} < get_names(load_dataset(dataset_copy)[0].training["unlabeled"])


def test_unknown_span_reaches_the_truth_and_masks_weak_tags(dataset_copy):
    for split in ("weak", "test"):
        append_text(dataset_copy / f"{split}.tsv", f"{split}_00000.wav\t0\t0.1\tunknown\n")
    edit_config(dataset_copy, unknown_labels=["unknown"])
    dataset, _ = load_dataset(dataset_copy)
    assert [r.annotated for r in dataset.training["weak"]][:2] == [("low",), None]
    assert len(dataset.tests["test"].get_ground_truth(dataset.classes).unknown) == 1


def test_two_spellings_of_a_class_are_rejected_until_renamed(dataset_copy):
    append_text(dataset_copy / "strong.tsv", "strong_00000.wav\t0\t1\tDog_bark\n")
    append_text(dataset_copy / "weak.tsv", "weak_00000.wav\t0\t1\tdog bark\n")
    with pytest.raises(HarnessError, match=r"'Dog_bark' \(in strong\) and 'dog bark' \(in weak\)"):
        load_dataset(dataset_copy)
    edit_config(dataset_copy, rename={"dog bark": "Dog_bark", "low": None})
    assert load_dataset(dataset_copy)[0].classes == ("Dog_bark", "high")


def test_overlaps_are_merged_and_counted(dataset_copy):
    append_text(
        dataset_copy / "strong.tsv", "strong_00000.wav\t0\t1\tx\nstrong_00000.wav\t0.5\t1.5\tx\n"
    )
    dataset, _ = load_dataset(dataset_copy)
    assert Event(0, 1.5, "x") in dataset.training["strong"].recordings[0].events
    assert any("1 events overlap" in note for note in dataset.notes)


def test_data_check_lists_every_error_with_file_and_line(dataset_copy, run_cli):
    error, text = run_cli("data", "check", dataset_copy)
    assert error is None
    assert "strong: 16 clips, 0.01 h" in text
    (dataset_copy / "strong.tsv").write_text(f"{HEADER}strong_00000.wav\t1\t0.5\tlow\n")
    (dataset_copy / "select.tsv").write_text(f"{HEADER}\nselect_00000.wav\t500\t1500\tlow\n")
    (dataset_copy / "test.tsv").write_text(f"{HEADER}test_00000.wav\t-1\t1\tlow\n")
    error, _ = run_cli("data", "check", dataset_copy)
    assert "strong.tsv, line 2" in error
    assert "select.tsv, line 3" in error
    assert "milliseconds" in error
    assert "test.tsv, line 2" in error


def test_spreadsheet_dialect_gives_the_same_dataset(dataset_copy):
    expected = load_dataset(dataset_copy)[0].fingerprint
    rows = [line.split("\t") for line in (dataset_copy / "test.tsv").read_text().splitlines()[1:]]
    lines = [
        f"{label};{on.replace('.', ',')};{off.replace('.', ',')};C:\\rec\\{name.upper()};x"
        for name, on, off, label in rows
    ]
    text = "\r\n".join(["My labels", "Event Label;Onset;Offset;FileName;who", ";;;;", *lines])
    (dataset_copy / "test.tsv").write_text(text, "utf-8-sig", newline="")
    assert load_dataset(dataset_copy)[0].fingerprint == expected


def test_names_are_not_parsed_as_missing_values_or_numbers(tmp_path):
    clips = ["NA", "None", "001", "rüde", "a.b", "e"]
    for seed, clip in enumerate(clips):
        write_audio(
            tmp_path / f"{unicodedata.normalize('NFD', clip)}.wav", synthesize_noise(1, seed)
        )
    rows = [f"{clip}\t0\t1\t{label}\n" for clip in clips for label in ("NA", "001", "no")]
    (tmp_path / "l.tsv").write_text(HEADER + "".join(rows), "utf-8")
    (tmp_path / "dataset.yaml").write_text(
        "strong: {audio: ., labels: l.tsv}\nclasses: [NA, 001, no]"
    )
    dataset, diagnostics = load_dataset(tmp_path)
    assert dataset.classes == ("001", "NA", "no")
    assert (sum(map(len, dataset.splits)), diagnostics.skipped_clips) == (6, [])


def test_ambiguous_clip_name_is_rejected(dataset_copy):
    for directory in ("x", "y"):
        (dataset_copy / "strong" / directory).mkdir()
        shutil.copy(dataset_copy / "strong/strong_00000.wav", dataset_copy / "strong" / directory)
    (dataset_copy / "strong/strong_00000.wav").unlink()
    with pytest.raises(HarnessError, match="may mean any of x/strong_00000"):
        load_dataset(dataset_copy)


def test_misspelt_key_gets_a_suggestion(dataset_copy):
    edit_config(dataset_copy, strong={"audio": "strong", "lables": "strong.tsv"})
    with pytest.raises(HarnessError, match=r"lables: no such key\. Did you mean 'labels'"):
        load_dataset(dataset_copy)


@pytest.mark.parametrize("keys", [{}, {"annotated_classes": ["low", "high"]}])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("filename,low\nweak_00000,1\n", ("low",)),
        ("filename,label,verdict\nweak_00000,low,yes\n", ("low",)),
        ("filename,low,high\nweak_00000,1,0\n", None),
    ],
)
def test_class_of_another_source_is_unknown_without_a_column(dataset_copy, rows, expected, keys):
    (dataset_copy / "tags.csv").write_text(rows)
    sources = {name: {"audio": name, "labels": f"{name}.tsv"} for name in ("strong", "select")}
    sources["weak"] = {"audio": "weak", "labels": "tags.csv", **keys}
    dataset, _ = load_dataset(write_yaml(dataset_copy / "tags.yaml", sources))
    assert [r.annotated for r in dataset.training["weak"]] == [expected]
