import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import Augmentation
from harness.testing import check_plugin
from harness.training.synthetic import make_random_batch
from harness_plugins.augmentations.filter_augment import FilterAugment
from harness_plugins.augmentations.gaussian_noise import GaussianNoise
from harness_plugins.augmentations.mixup import Mixup
from harness_plugins.augmentations.overlay import Overlay
from harness_plugins.augmentations.reverb import Reverb
from harness_plugins.augmentations.shift import Shift
from harness_plugins.augmentations.spec_augment import SpecAugment
from harness_plugins.augmentations.splice import Splice
from harness_plugins.augmentations.stationary_noise import StationaryNoise
from harness_plugins.augmentations.stretch import Stretch

generators = st.integers(0, 2**31).map(lambda seed: torch.Generator().manual_seed(seed))


def make_batch_encoding_targets(stride=4, extra_frames=2):
    """Return a batch whose features are a copy of its targets, so that misalignment shows."""
    batch = make_random_batch({"main": (1, 1)}, 12, 20, 3)
    frames = torch.cat([batch.frames, batch.tags[:, None].expand(-1, 20, -1)], dim=2)
    features = torch.cat(
        [frames.repeat_interleave(stride, 1), torch.zeros(12, extra_frames, 6)], dim=1
    )
    return batch.replace(features=features, extras={"copy": batch.frames})


@given(generators)
def test_mixup_uses_one_ratio_for_features_and_targets(generator):
    batch = make_batch_encoding_targets()
    mixed = Mixup(probability=1, alpha=5)(batch, generator)
    torch.testing.assert_close(mixed.features[:, :80:4, :3], mixed.frames)
    torch.testing.assert_close(mixed.features[:, 0, 3:], mixed.tags)
    torch.testing.assert_close(mixed.extras["copy"], mixed.frames)


def test_mixup_pairs_clips_of_same_label_type():
    batch = make_batch_encoding_targets().replace(features=torch.eye(12)[:, None].repeat(1, 80, 1))
    kind, paired = torch.arange(12) % 4, torch.zeros(12, 12, dtype=torch.bool)
    for seed in range(60):
        paired |= Mixup(alpha=5)(batch, torch.Generator().manual_seed(seed)).features[:, 0] > 0
    has_same_label_type = (kind[:, None] == kind) & (kind != 3)
    assert torch.equal(paired, has_same_label_type | torch.eye(12, dtype=torch.bool))


@given(generators, st.sampled_from([(1, 0), (4, 2), (4, 3)]))
def test_shift_moves_targets_and_padding_with_the_features(generator, sizes):
    stride, extra_frames = sizes
    batch = make_batch_encoding_targets(stride, extra_frames)
    batch = batch.replace(valid=batch.frames[..., 0] > 0)
    shifted = Shift(frames=8 * stride, bins=0)(batch, generator)
    assert not torch.equal(shifted.frames, batch.frames)
    assert torch.equal(shifted.features[:, : 20 * stride : stride, :3], shifted.frames)
    assert torch.equal(shifted.valid, shifted.frames[..., 0] > 0)
    assert torch.equal(shifted.extras["copy"], shifted.frames)


def test_shift_default_std_matches_report():
    batch = make_random_batch({"main": (400, 41)}, 500, 100, 1)
    features = torch.zeros_like(batch.features)
    features[:, 200, 20] = 1
    shifted = Shift()(batch.replace(features=features), torch.Generator().manual_seed(0))
    _, frames, bins = shifted.features.nonzero().float().T
    assert 29 < frames.std() < 35
    assert 3.6 < bins.std() < 4.4


def test_spec_augment_zeroes_bands_within_their_limits():
    batch = make_random_batch({"main": (100, 50)}, 64, 25, 2)
    augment = SpecAugment(time_masks=1, time_share=0.2, frequency_masks=1, frequency_share=0.1)
    masked = augment(batch, torch.Generator().manual_seed(0))
    zero = masked.features == 0
    assert 15 < zero.all(dim=2).sum(dim=1).max() <= 20
    assert 3 < zero.all(dim=1).sum(dim=1).max() <= 5
    assert torch.equal(masked.frames, batch.frames)


@given(generators)
def test_stretch_moves_targets_with_the_features_and_never_truncates_tagged_clip(generator):
    batch = make_batch_encoding_targets(stride=1, extra_frames=0)
    stretched = Stretch(time=2, frequency=1)(batch, generator)
    assert not torch.equal(stretched.frames, batch.frames)
    assert torch.equal(stretched.features[..., :3], stretched.frames)
    assert torch.equal(stretched.extras["copy"], stretched.frames)
    ramp = batch.replace(features=torch.arange(20.0)[None, :, None].expand(12, -1, 6))
    steps = Stretch(time=2, frequency=1)(ramp, generator).features[batch.has_tags, :, 0].diff()
    assert (steps % 20 >= 1).all()


@given(generators)
def test_overlay_combines_features_and_targets(generator):
    batch = make_batch_encoding_targets()
    mixed = Overlay(probability=1)(batch, generator)
    is_audible = mixed.features > 0
    assert torch.equal(is_audible[:, :80:4, :3], mixed.frames > 0)
    assert (mixed.frames >= batch.frames).all()
    assert (mixed.tags >= batch.tags).all()


@given(generators)
def test_filter_augment_gain_is_smooth_and_time_invariant(generator):
    batch = make_random_batch({"main": (8, 64)}, 4, 2, 1)
    gains = 20 * (FilterAugment(gain_db=6)(batch, generator).features / batch.features).log10()
    assert 1 < gains.abs().max() <= 6.001
    assert gains.std(dim=1).max() < 1e-3
    assert gains.diff(dim=2).abs().max() < 12 / 63 * 16


@given(generators)
def test_reverb_adds_causal_decaying_tail(generator):
    batch = make_random_batch({"main": (40, 1)}, 4, 10, 1)
    click = torch.zeros_like(batch.features).index_fill(1, torch.tensor(5), 1)
    power = Reverb(probability=1)(batch.replace(features=click), generator).features.square()
    assert torch.equal(power[:, :6], click[:, :6])
    assert (power[:, 6:12].diff(dim=1) < 0).all()
    assert (power[:, 6:].sum(dim=1) <= 0.7).all()


def test_gaussian_noise_matches_snr():
    batch = make_random_batch({"main": (400, 64)}, 2, 100, 1)
    noisy = GaussianNoise(snr_db=20)(batch, torch.Generator().manual_seed(0))
    assert 0.098 < (noisy.features - batch.features).norm() / batch.features.norm() < 0.102


@given(generators, st.sampled_from([0, 1e-7]), st.integers(0, 40))
def test_overlay_keeps_event_level_beside_silence(generator, silence, silent_frame_count):
    batch = make_random_batch({"main": (40, 4)}, 8, 10, 1)
    batch = batch.map(lambda values: values[[0, 0]])
    features = torch.ones(2, 40, 4)
    features[1, :silent_frame_count] = silence
    features[0, 30] = 10
    mixed = Overlay(probability=1, gain_db=0)(batch.replace(features=features), generator)
    assert mixed.features.isfinite().all()
    assert 7 < mixed.features[0, 30, 0] < 10.01
    if silent_frame_count < 40:
        assert 0.7 < mixed.features[1, 39, 0] < 1.1


@given(generators, st.sampled_from([Mixup(probability=1), Overlay(), Shift(), Splice(), Stretch()]))
def test_augmentation_moves_unknown_mask_with_frames(generator, augmentation):
    batch = make_batch_encoding_targets()
    batch = batch.replace(frames=batch.frames.round())
    augmented = augmentation(batch.replace(unknown=batch.frames > 0), generator)
    assert augmented.unknown[augmented.frames > 0].all()
    if not isinstance(augmentation, Mixup):  # its ratio can round a target to zero
        assert torch.equal(augmented.unknown, augmented.frames > 0)


@given(generators)
def test_overlay_level_is_not_dominated_by_one_loud_bin(generator):
    batch = make_random_batch({"main": (40, 64)}, 8, 10, 1).map(lambda values: values[[0, 0]])
    features = torch.ones(2, 40, 64)
    features[1, :, 0] = 300
    mixed = Overlay(probability=1, gain_db=0)(batch.replace(features=features), generator)
    assert ((mixed.features[:, :, 1:] > 0.9) & (mixed.features[:, :, 1:] < 1.1)).all()


@given(generators, st.sampled_from([(1, 0), (4, 2)]))
def test_splice_moves_targets_and_padding_with_the_features(generator, sizes):
    stride, extra_frames = sizes
    batch = make_batch_encoding_targets(stride, extra_frames)
    batch = batch.replace(valid=batch.frames[..., 0] > 0)
    spliced = Splice(probability=1)(batch, generator)
    frames = spliced.frames.repeat_interleave(stride, dim=1)
    assert torch.equal(spliced.features[:, : 20 * stride, :3], frames)
    assert torch.equal(spliced.valid, spliced.frames[..., 0] > 0)
    assert torch.equal(spliced.extras["copy"], spliced.frames)


def test_splice_replaces_one_range_and_only_in_clips_with_frame_targets_alone():
    batch = make_random_batch({"main": (40, 1)}, 400, 40, 1)
    clip_indices = torch.arange(400.0)[:, None, None].expand(-1, 40, 1)
    splice = Splice(probability=1, max_fraction=0.25)
    spliced = splice(batch.replace(features=clip_indices), torch.Generator().manual_seed(0))
    is_replaced = (spliced.features != clip_indices)[..., 0]
    is_eligible = batch.has_frames & ~batch.has_tags
    assert is_replaced.sum(dim=1).max() == 10
    assert (is_replaced != is_replaced.roll(1, dims=1)).sum(dim=1).max() == 2
    assert not is_replaced[~is_eligible].any()
    assert is_eligible[spliced.features[is_eligible].long()].all()


@given(generators)
def test_splice_keeps_each_frame_annotated_for_its_own_classes(generator):
    batch = make_random_batch({"main": (20, 2)}, 4, 20, 2).map(lambda values: values[[0, 0]])
    annotated = torch.eye(2, dtype=torch.bool)
    batch = batch.replace(annotated=annotated, features=annotated[:, None].float().repeat(1, 20, 1))
    spliced = Splice(probability=1)(batch, generator)
    assert torch.equal(spliced.frame_mask, spliced.features > 0)


@given(generators)
def test_stationary_noise_has_the_other_clips_spectrum_at_this_clips_level(generator):
    batch = make_random_batch({"main": (1000, 2)}, 2, 250, 1)
    features = torch.tensor([[1.0, 1.0], [10.0, 1000.0]])[:, None].repeat(1, 1000, 1)
    features[0, 800:] = 0
    augment = StationaryNoise(probability=1, level_db=-10, spread_db=0)
    noisy = augment(batch.replace(features=features), generator).features
    noise_db = 10 * (noisy[0, :800].square() - 1).log10()
    torch.testing.assert_close(noise_db.mean(dim=0), torch.tensor([-30.0, 10]), atol=0.4, rtol=0)
    assert not noisy[0, 800:].any()


@given(generators)
def test_stationary_noise_changes_nothing_beside_a_silent_clip(generator):
    batch = make_random_batch({"main": (40, 4)}, 2, 10, 1)
    batch.features[1] = 0
    noisy = StationaryNoise(probability=1)(batch, generator)
    torch.testing.assert_close(noisy.features, batch.features)


def test_batch_rejects_unknown_of_another_shape():
    batch = make_random_batch({"main": (8, 4)}, 2, 4, 3)
    assert batch.unknown.shape == batch.frames.shape
    with pytest.raises(ValueError, match=r"unknown has shape \(2, 4, 3\)"):
        batch.replace(frames=batch.frames[:, :2])


@given(generators, st.sampled_from([Overlay(probability=1), Mixup(probability=1, alpha=5)]))
def test_mixing_never_trains_mirrored_events_as_background(generator, augmentation):
    """Bin 0 is background, and bin 1 is an event, which short clips mirror into their padding."""
    batch = make_random_batch({"main": (1, 1)}, 12, 20, 1)
    valid = torch.arange(20) < torch.arange(8, 20)[:, None]
    frames = torch.zeros(12, 20, 1)
    frames[:, 2] = 1
    is_event = frames + ~valid[:, :, None]
    features = torch.cat([torch.ones_like(frames), is_event], dim=2)
    batch = batch.replace(features=features, frames=frames, valid=valid, extras={"a": is_event})
    mixed = augmentation(batch, generator)
    is_background = mixed.valid & (mixed.frames[..., 0] == 0)
    assert not mixed.features[..., 1][is_background].any()
    assert not mixed.extras["a"][is_background].any()


def test_check_plugin_rejects_augmentation_that_mixes_in_padding():
    class AddNeighbour(Augmentation):
        def __call__(self, batch, generator):
            other = batch.map(lambda values: values.roll(1, 0))
            frames = torch.maximum(batch.frames, other.frames)
            return batch.replace(features=batch.features + other.features, frames=frames)

    with pytest.raises(AssertionError, match="padding"):
        check_plugin("augmentations", AddNeighbour)
