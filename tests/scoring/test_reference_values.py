"""Values from sed_eval 0.2.1, psds_eval 0.5.3 and sed_scores_eval 0.0.4, on real outputs."""

import json

import pytest

from harness.tables import read_events

BASELINE_2021 = {
    "event_f1": 0.3987281617938278,
    "event_error_rate": 1.1850246017126331,
    "segment_f1": 0.6935255609849056,
    "intersection_f1": 0.6374170478522705,
    "psds1": 0.33446856021631743,
    "psds2": 0.5281000255636458,
}
BASELINE_2023 = {
    "psds1_exact": 0.2697432829693092,
    "psds2_exact": 0.5810546313412599,
    "event_f1": 0.4469730324993483,
}


@pytest.mark.parametrize("labels", ["validation.tsv", "validation_with_overlaps.tsv"])
def test_score_matches_reference_for_events(real_data, run_command, labels):
    run_json = run_command(
        *("score", "--json", "--truth", real_data / "desed" / labels),
        *("--durations", real_data / "desed/validation_durations.tsv"),
        *("--events", real_data / "baseline2021/events.csv"),
        *("--operating-points", real_data / "baseline2021/operating_points"),
    )
    assert json.loads(run_json.out) == pytest.approx(BASELINE_2021, abs=1e-9)


def test_score_matches_reference_for_frame_scores(real_data, run_command):
    directory = real_data / "baseline2023"
    run_json = run_command(
        *("score", "--json", "--truth", directory / "truth.tsv"),
        *("--durations", directory / "durations.tsv", "--scores", directory / "scores"),
    )
    scores = json.loads(run_json.out)
    assert {name: scores[name] for name in BASELINE_2023} == pytest.approx(BASELINE_2023, abs=1e-9)


def test_merging_reproduces_corrected_desed_labels(real_data):
    merged, count = read_events(real_data / "desed/validation_with_overlaps.tsv").merged()
    later = read_events(real_data / "desed/validation.tsv")
    assert (count, len(later), len(later.clips)) == (12, 4224, 1168)
    entries = merged.by_clip()
    assert all(sorted(events) == sorted(entries[clip]) for clip, events in later.by_clip().items())
