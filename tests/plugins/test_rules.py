from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import ClassProfile, DatasetProfile, Quantiles
from harness.contracts.configurators import find_resolution_problems
from harness.data.profile import compute_profile
from harness.data.sources.loading import load_dataset
from harness.experiment.store import Store
from harness.recipe.loader import RecipeLoader
from harness.recipe.scales import SCALES
from harness_plugins.configurators.rules import Rules
from harness_plugins.features.log_mel import LogMel
from tests import tiny

LOADER = RecipeLoader("best")


def make_profile(event_seconds, band_hz, sample_rate, splits=("strong",)):
    durations = Quantiles(0.8 * event_seconds, event_seconds, 1.5 * event_seconds)
    return DatasetProfile(
        sample_rates=(sample_rate,),
        hours=dict.fromkeys([*splits, "select"], 1.0),
        recording_durations=Quantiles(10, 10, 10),
        classes={"a": ClassProfile(100, durations, Quantiles(1, 1, 1), band_hz)},
    )


def configure(profile, user_values=None, loader=LOADER):
    """Return the recipe of `loader`, configured for `profile`."""
    content = loader.load("small", user_values or {}).content
    options = {key: value for key, value in content["configure"].items() if key != "name"}
    choices = Rules(**options).configure(profile, content)
    return loader.load("small", user_values or {}, choices).recipe


def build_features(recipe):
    return LogMel(**{key: value for key, value in recipe.features.items() if key != "name"})


@given(
    event_seconds=st.floats(0.004, 60),
    sample_rate=st.sampled_from([2000, 8000, 11025, 44100, 250000]),
    band_start=st.floats(0, 0.9),
    band_width=st.floats(0.02, 1),
)
def test_rules_resolve_any_events(event_seconds, sample_rate, band_start, band_width):
    band_hz = band_start * sample_rate / 2, min(1, band_start + band_width) * sample_rate / 2
    profile = make_profile(event_seconds, band_hz, sample_rate)
    recipe = configure(profile)
    features, options = build_features(recipe), recipe.features
    frame_seconds = 2 * features.hop / features.sample_rate
    assert features.sample_rate <= sample_rate
    assert options["f_min"] <= band_hz[0] + 1
    assert options["f_max"] >= band_hz[1] - 1
    assert not find_resolution_problems(profile, frame_seconds, band_hz)
    assert 100 < recipe.window_seconds / frame_seconds < 330


@pytest.mark.parametrize(("event_seconds", "collar"), [(0.08, 0.01), (0.15, 0.02), (1, 0.2)])
def test_rules_use_one_collar_everywhere(event_seconds, collar):
    recipe = configure(make_profile(event_seconds, (500, 8000), 32000))
    assert recipe.decoder["collar"] == recipe.select.decoder["collar"] == collar
    if collar < 0.2:
        tight, dcase, *_ = recipe.metrics.values()
        assert tight == recipe.select.metric == {"name": "event_f1", "collar": collar}
        assert dcase == {"name": "event_f1"}


def test_rules_derive_values_from_user_settings():
    profile = make_profile(0.08, (9000, 12000), 44100)
    recipe = configure(profile, {"features.sample_rate": 8000, "configure.collar": 0.02})
    features = build_features(recipe)
    assert (features.sample_rate, features.hop, recipe.decoder["collar"]) == (8000, 40, 0.02)


def test_rules_leave_other_plugins_without_options():
    plugins = {"features": "encoder", "decoder": "median_filter", "stages.teacher.augment": []}
    recipe = configure(make_profile(0.08, (500, 8000), 32000), plugins)
    assert (recipe.features, recipe.decoder) == ({"name": "encoder"}, {"name": "median_filter"})


def test_rules_keep_whole_band_if_unknown():
    assert configure(make_profile(1, None, 44100)).features["f_max"] == 22050


@pytest.mark.parametrize(("splits", "rounds"), [(["strong"], 0), (["strong", "unlabeled"], 2)])
def test_rules_skip_students_without_audio_to_label(splits, rounds):
    stages = configure(make_profile(1, (0, 8000), 16000, splits)).stages
    assert stages["single"]["rounds"] == stages["single3"]["rounds"] == rounds
    assert (1 + rounds) * stages["single"]["epochs"] * 8 <= 5760


def get_step_counts(recipe_name, band_hz, hours):
    profile = replace(make_profile(2, band_hz, 16000), hours={"strong": hours, "select": 1})
    stages = configure(profile, loader=RecipeLoader(recipe_name)).stages
    return {name: 8 * stage["epochs"] for name, stage in stages.items() if "epochs" in stage}


def test_rules_limit_steps_by_window_size():
    assert get_step_counts("best", (0, 1000), 100)["teacher"] == 5760
    assert get_step_counts("best", (0, 8000), 100)["teacher"] == pytest.approx(2880, rel=0.03)


def test_rules_reduce_steps_only_with_pretrained_features():
    steps = get_step_counts("best_pretrained", (0, 4000), 1.44)
    assert steps["teacher"] == steps["single3"] == pytest.approx(600, abs=8)
    assert steps["teacher_without_encoder"] == steps["single_without_encoder"] == 2400


def test_rules_keep_tagged_recording_in_one_window_despite_short_events_in_select():
    recipe = configure(make_profile(0.08, (2000, 12000), 44100, ["weak"]))
    features = build_features(recipe)
    assert (recipe.window_seconds, recipe.decoder["collar"]) == (10, 0.2)
    assert features.hop / features.sample_rate == 0.032


def get_regularization(recipe_name, polyphony):
    profile = replace(make_profile(2, (0, 8000), 16000), polyphony=polyphony)
    stages = configure(profile, loader=RecipeLoader(recipe_name)).stages
    values = {}
    for name, stage in stages.items():
        if "model" in stage:
            augment = {item["name"]: item for item in stage["augment"] if isinstance(item, dict)}
            values[name] = (
                augment["stationary_noise"]["probability"],
                augment["splice"]["probability"],
                augment["spec_augment"]["frequency_masks"],
                stage["model"]["auxiliary_fraction"],
            )
    return values


@pytest.mark.parametrize(
    ("polyphony", "expected"), [(None, (0, 0, 0, 0)), (1, (0, 0, 0, 0)), (1.3, (0.5, 0.7, 1, 0.25))]
)
def test_rules_regularize_strongly_only_if_events_overlap(polyphony, expected):
    assert set(get_regularization("best", polyphony).values()) == {expected}


def test_rules_regularize_strongly_only_without_pretrained_features():
    values = get_regularization("best_pretrained", 1.3)
    assert values["teacher"] == values["single3"] == (0, 0, 0, 0)
    assert values["single_without_encoder"] == get_regularization("best", 1.3)["single"]


def test_rules_add_branches_only_to_crnn_with_pretrained_features():
    profile, loader = make_profile(2, (0, 8000), 16000), RecipeLoader("best_pretrained")
    stages = configure(profile, loader=loader).stages
    assert (
        stages["teacher"]["model"]["recurrent_branches"]
        == stages["single3"]["model"]["recurrent_branches"]
        == 3
    )
    assert stages["single_without_encoder"]["model"]["recurrent_branches"] == 1
    stages = configure(profile, {"stages.teacher.model": "fdy_crnn"}, loader).stages
    assert stages["teacher"]["model"] == "fdy_crnn"


@pytest.mark.parametrize("is_pretrained", [True, False])
def test_rules_ask_third_party_features_whether_they_are_pretrained(is_pretrained):
    class LabEncoder(LogMel):
        external_data = is_pretrained

    profile = make_profile(2, (0, 8000), 16000)

    def list_choices(features):
        file = RecipeLoader("best").load("small", {"stages.teacher.extra_features": features})
        rules = Rules(training_stages=("teacher",))
        rules.plugin_files = file.plugin_files
        return rules.configure(profile, file.content)

    pretrained_choices, plain_choices = list_choices({"lab": "yamnet"}), list_choices({})
    assert pretrained_choices != plain_choices
    expected = pretrained_choices if is_pretrained else plain_choices
    assert list_choices({"lab": LabEncoder}) == expected


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
@pytest.mark.parametrize("max_steps", [3, 100, 5760])
def test_rules_keep_max_steps_at_every_scale(scale, max_steps):
    profile = make_profile(2, (0, 1000), 16000, ["strong", "unlabeled"])
    profile = replace(profile, hours={**profile.hours, "strong": 1000})
    rules = Rules(max_steps=max_steps, training_stages=("teacher",))
    rules.steps_per_epoch = scale.steps_per_epoch
    values = {c.key: c.value for c in rules.configure(profile, LOADER.load(scale.name, {}).content)}
    steps = 3 * round(values["stages.teacher.epochs"] * scale.steps_per_epoch)
    assert max_steps / 2 < steps <= max_steps


@pytest.mark.parametrize(
    "stray",
    [
        ClassProfile(1, Quantiles(0.003, 0.003, 0.003), None, (100, 20000)),
        ClassProfile(1, Quantiles(600, 600, 600)),
        ClassProfile(2),
        ClassProfile(0, Quantiles(0, 0, 0), Quantiles(0.01, 0.01, 0.01)),
    ],
)
def test_rules_ignore_stray_label(stray):
    profile = make_profile(2, (500, 3000), 44100)
    with_stray = replace(profile, classes={**profile.classes, "stray": stray})
    assert configure(with_stray) == configure(profile)


def test_profile_ignores_sample_rate_of_one_file(dataset_copy):
    tiny.write_audio(dataset_copy / "unlabeled" / "odd.wav", tiny.synthesize_noise(24), 96000)
    data, _ = load_dataset(dataset_copy, Store.open().get_cache_path)
    assert compute_profile(data).sample_rates == (tiny.SAMPLE_RATE,)


@pytest.mark.parametrize(
    ("event_seconds", "band_hz", "is_fit"),
    [(2, (0, 8000), True), (0.08, (0, 8000), False), (2, (0, 1000), False), (2, (9e3, 2e4), False)],
)
def test_rules_exclude_fallback_only_if_encoder_suits_data(event_seconds, band_hz, is_fit):
    profile = make_profile(event_seconds, band_hz, 44100)
    recipe = configure(profile, loader=RecipeLoader("best_pretrained"))
    for name in ("selected", "ensemble"):
        assert recipe.stages[name]["exclude"] == ["single_without_encoder"] * is_fit
    if is_fit:
        assert recipe.features["hop"] / recipe.features["sample_rate"] == 0.02
    else:
        assert recipe.features == configure(profile).features


@pytest.mark.parametrize(("seconds", "expected"), [(10, None), (60, 0.125)])
def test_rules_add_sparsity_only_for_tags_of_long_recordings(seconds, expected):
    profile = make_profile(2, (0, 8000), 16000, ["weak"])
    profile = replace(profile, recording_durations=Quantiles(seconds, seconds, seconds))
    assert configure(profile).stages["teacher"]["loss"].get("sparsity_weight") == expected
