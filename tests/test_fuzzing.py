import pytest

from tests.fuzzing import TARGETS, fuzz


@pytest.mark.parametrize("name", TARGETS)
def test_parser_accepts_or_rejects_mutated_input(name, tmp_path):
    accepted_count, rejected_count = fuzz(name, tmp_path, range(100))
    assert accepted_count > 0
    assert rejected_count > 0


def test_corrupt_audio_prints_no_exception(tmp_path, capfd):
    fuzz("audio_files", tmp_path, range(1500))
    assert "Error" not in capfd.readouterr().err
