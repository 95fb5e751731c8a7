import json

import pytest

from harness import HarnessError, hookimpl
from harness.registry import PluginSpec, Registry


def make_loss_plugin(**losses):
    class Plugin:
        @hookimpl
        def register_losses(self):
            return losses

    return Plugin


def get_factor(*, factor: float = 1.0):
    return factor


def test_duplicate_plugin_name_error_names_both_packages():
    registry = Registry()
    registry.add("first", make_loss_plugin(same=get_factor))
    registry.add("second", make_loss_plugin(same=get_factor, other=get_factor))
    with pytest.raises(HarnessError, match="first and second both register 'same'"):
        registry.create("losses", "same", {})
    assert registry.create("losses", "other", {"factor": "1e-3"}) == 0.001


def test_import_failure_leaves_other_plugins_usable():
    registry = Registry()
    registry.add("broken", lambda: __import__("no_such_module"))
    registry.add("working", make_loss_plugin(valid=get_factor, lazy="no_such_module:Loss"))
    assert registry.create("losses", "valid", {}) == 1
    with pytest.raises(HarnessError, match=r"broken failed to load.*no_such_module"):
        registry.create("losses", "missing", {})
    with pytest.raises(HarnessError, match="'lazy' of working failed to load"):
        registry.create("losses", "lazy", {})


def test_build_fills_missing_option_from_legacy_defaults():
    def build_loss(*, aligned: bool = True):
        return aligned

    build_loss.legacy_defaults = {"aligned": False}
    registry = Registry()
    registry.add("package", make_loss_plugin(loss=build_loss))
    assert registry.build(registry.resolve("losses", "loss", {})) is True
    assert registry.build(PluginSpec("losses", "loss", {})) is False


def test_plugins_command_lists_options(run_cli):
    error, text = run_cli("plugins", "losses", "--json")
    beta = json.loads(text)["losses"]["interpolated_bce"]["options"]["beta"]
    assert (error, beta["type"], beta["default"]) == (None, "float", 0.5)
    assert "mels: int = 128" in run_cli("plugins")[1]
    assert "Did you mean 'models'" in run_cli("plugins", "model")[0]
