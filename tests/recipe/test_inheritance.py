from contextlib import suppress
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import HarnessError
from harness.recipe.inheritance import merge_configs
from harness.recipe.loader import RecipeLoader
from tests.tiny import write_yaml

TEACHER = {
    "model": "rcrnn",
    "trainer": {"name": "mean_teacher", "lr": 0.001, "ema": 0.99},
    "augment": ["mixup", "shift"],
}
BASE = {"stages": {"teacher": TEACHER}, "scales": {"small": {"stages.teacher.trainer.lr": 0.002}}}

MAPPINGS = st.recursive(
    st.dictionaries(st.sampled_from("abc"), st.integers() | st.lists(st.integers())),
    lambda children: st.dictionaries(st.sampled_from("abc"), children),
)
KEY_PARTS = st.sampled_from(["extends", "features", "augment", "sweep", "select", "loss", "0"])
KEYS = st.builds(
    lambda prefix, parts: ".".join([*prefix, *parts]),
    st.sampled_from([[], ["stages"], ["stages", "teacher"], ["stages", "child"]]),
    st.lists(KEY_PARTS, max_size=2),
)
VALUES = st.sampled_from([None, 1, "teacher", "child", [], [{}], {}, {"extends": "child"}])
OVERRIDES = st.dictionaries(KEYS, VALUES, max_size=3)


@pytest.fixture
def load(tmp_path):
    """Load a recipe that extends `BASE`, which is in another directory."""

    def load(scale="paper", overrides=None, base=BASE, **content):
        write_yaml(tmp_path / "shared/base.yaml", base)
        path = write_yaml(tmp_path / "child.yaml", {"extends": "shared/base.yaml", **content})
        return RecipeLoader(path).load(scale, overrides or {}).recipe

    return load


@given(MAPPINGS, MAPPINGS)
def test_merge_configs_is_idempotent_and_keeps_its_inputs(base, child):
    originals = deepcopy((base, child))
    merged = merge_configs(base, child)
    assert merged.keys() == base.keys() | child.keys()
    assert merge_configs(merged, child) == merged
    assert merge_configs(base, {}) == base
    assert (base, child) == originals


def test_extends_merges_mappings_and_replaces_lists(load):
    changes = {"model": {"dropout": 0}, "trainer": {"lr": 0.5}, "augment": ["reverb"]}
    assert load(stages={"teacher": changes}).stages["teacher"] == {
        "model": {"name": "rcrnn", "dropout": 0},
        "trainer": {"name": "mean_teacher", "lr": 0.5, "ema": 0.99},
        "augment": ["reverb"],
    }


def test_extends_drops_options_of_replaced_plugin(load):
    trainer = {"name": "supervised", "cooldown": 0.5}
    assert load(stages={"teacher": {"trainer": trainer}}).stages["teacher"]["trainer"] == trainer


def test_options_without_name_apply_to_default_plugin(load):
    changes = {"features": {"hop": 128}, "loss": {"tag_weight": 0}}
    recipe = load(features={"mels": 40}, stages={"teacher": changes})
    assert recipe.stages["teacher"]["features"] == {"name": "log_mel", "mels": 40, "hop": 128}
    assert recipe.stages["teacher"]["loss"] == {"name": "bce", "tag_weight": 0}


def test_child_value_takes_precedence_over_base_scales(load):
    assert load("small").stages["teacher"]["trainer"]["lr"] == 0.002
    recipe = load("small", stages={"teacher": {"trainer": {"lr": 0.5}}})
    assert recipe.stages["teacher"]["trainer"]["lr"] == 0.5


def test_stage_inherits_scales_but_not_set_overrides(load):
    recipe = load(
        "small",
        {"stages.teacher.trainer.ema": 0.5},
        stages={"longer": {"extends": "teacher", "epochs": 300}},
        scales={"small": {"stages.longer.augment.mixup.alpha": 1}},
    )
    assert recipe.stages["longer"] == {
        "model": "rcrnn",
        "trainer": {"name": "mean_teacher", "lr": 0.002, "ema": 0.99},
        "augment": [{"name": "mixup", "alpha": 1}, "shift"],
        "epochs": 300,
    }
    assert recipe.stages["teacher"]["augment"] == ["mixup", "shift"]


def test_set_adds_stage_that_extends_another(load):
    recipe = load(overrides={"stages.longer": {"extends": "teacher", "epochs": 300}})
    assert recipe.stages["longer"] == {**TEACHER, "epochs": 300}


@settings(max_examples=500)
@given(OVERRIDES, OVERRIDES)
def test_any_overrides_give_recipe_or_harness_error(scale_overrides, overrides):
    stages = {"teacher": TEACHER, "child": {"extends": "teacher"}}
    loader = RecipeLoader({"stages": stages, "scales": {"small": scale_overrides}})
    with suppress(HarnessError):
        recipe = loader.load("small", overrides).recipe
        assert not recipe.extends
        assert not any("extends" in stage for stage in recipe.stages.values())


def test_null_removes_inherited_stage(load):
    assert list(load(stages={"teacher": None, "other": TEACHER}).stages) == ["other"]


def test_paths_are_relative_to_the_file_that_states_them(load, tmp_path):
    (tmp_path / "shared/model").mkdir(parents=True)
    recipe = load(base={"plugins": "mine.py", "stages": {"teacher": {**TEACHER, "start": "model"}}})
    assert recipe.plugins == [str(tmp_path / "shared/mine.py")]
    assert recipe.stages["teacher"]["start"] == str(tmp_path / "shared/model")


def test_common_ancestor_is_merged_once(load, tmp_path):
    write_yaml(tmp_path / "a.yaml", {"extends": "shared/base.yaml", "seeds": 3})
    write_yaml(tmp_path / "b.yaml", {"extends": "shared/base.yaml", "resamples": 7})
    recipe = load(base={**BASE, "seeds": 2}, extends=["a.yaml", "b.yaml"])
    assert (recipe.seeds, recipe.resamples) == (3, 7)


def test_extends_finds_installed_recipe(load):
    assert list(load(extends="noisy_student").stages) == ["teacher", "student"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"extends": "basline"}, "extends: There is no recipe basline. Did you mean 'baseline'"),
        ({"extends": "child.yaml"}, "cycle between recipes: child.yaml -> child.yaml"),
        ({"extends": {"a": 1}}, "extends.0: .*valid string"),
        ({"extend": "baseline"}, "extend: no such key. Did you mean 'extends'"),
        ({"stages": {"a": {"extends": "techer"}}}, "stages.a.extends: .*Did you mean 'teacher'"),
        ({"stages": {"a": {"extends": "b"}, "b": {"extends": "a"}}}, "cycle .*: a -> b -> a"),
    ],
)
def test_invalid_extends_names_file_and_key(load, content, message):
    with pytest.raises(HarnessError, match=f"child.yaml: .*{message}"):
        load(**content)


def test_extends_rejects_chain_over_file_limit(load, tmp_path):
    for index in range(30):
        write_yaml(tmp_path / f"{index}.yaml", {"extends": f"{index + 1}.yaml"})
    with pytest.raises(HarnessError, match="the limit is 20 files"):
        load(extends="0.yaml")
