import pytest

from harness import Dimensions
from harness.registry import Registry
from harness.registry.hookspecs import KINDS
from harness.testing import check_plugin
from harness.training.cuda_graph import is_replayable
from harness_plugins.models.crnn import CRNN

SMALL_OPTIONS = {
    "crnn": {"widths": [4, 4]},
    "rcrnn": {"widths": [4], "stem_widths": [4, 4]},
    "fdy_crnn": {"widths": [4, 8], "share": 0.25, "branches": [[1, 1], [1, 2, 3]], "gru_size": 4},
    "skip_crnn": {"stem_widths": [4, 4], "width": 4},
}
BUILT_IN = [
    (kind, name)
    for kind in KINDS
    for name, registrations in Registry.discover().registrations[kind].items()
    if registrations[0].package == "sed-harness"
    and not name.startswith(
        ("encoder", "yamnet", "audioset", "frame_mn10", "birdnet", "onnx_encoder")
    )  # it has tests of its own
]


@pytest.mark.parametrize(("kind", "name"), BUILT_IN)
def test_built_in_plugin_satisfies_contract(kind, name):
    check_plugin(kind, name, **SMALL_OPTIONS.get(name, {}))


def test_check_plugin_names_violated_requirement(tmp_path):
    (tmp_path / "plugin.py").write_text("""
import harness
from harness_plugins.features.log_mel import LogMel

class BatchNormalized(LogMel):
    def finish(self, extracted):
        return extracted / extracted.max()

@harness.hookimpl
def register_features():
    return {"batch_normalized": BatchNormalized}
""")
    with pytest.raises(AssertionError, match="depend only on the clip and state_dict"):
        check_plugin("features", "batch_normalized", files=[tmp_path / "plugin.py"])


def test_replayable_is_not_inherited():
    class DerivedCRNN(CRNN):
        pass

    assert is_replayable(CRNN(Dimensions(8, 2), widths=(4,)))
    assert not is_replayable(DerivedCRNN(Dimensions(8, 2), widths=(4,)))
