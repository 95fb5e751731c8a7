description: Our best detector without external data, as one model and as an ensemble of three.

# The configurator sets the features' options, the window, the collar, `epochs`, `rounds` and the
# strength of the regularization. The other stages inherit them through `extends`.
configure: {name: rules, training_stages: [teacher], student_stages: [single]}
scale: small
features: {name: log_mel, normalise_level: true}
decoder: boxes
select:
  decoder: {name: boxes, step_frames: [4, 2, 1], gap_ratio: 2, tag_power: 0}

stages:
  teacher:
    model:
      name: crnn
      widths: [16, 32, 64, 64, 64, 64]
      time_pooling: [1, 2]
      dropout: 0.1
      norm_momentum: 0.1
      quick_start: true
    trainer: &trainer
      {name: supervised, optimiser: muon, lr: 0.006, weight_decay: 0.05, rampup_epochs: 5, cooldown: 0.7}
    loss: {name: bce, tag_weight: 0.125, linear_softmax_weight: 0.125}
    augment:
      - overlay
      - reverb
      - {name: filter_augment, level_db: 6}
      - stationary_noise
      - stretch
      - splice
      - {name: spec_augment, time_masks: 0, frequency_share: 0.2}
      # It acts only on extra_features, which an extending recipe may add.
      - {name: embedding_dropout, clip_probability: 0}
    batch: {strong: 24, weak: 12}
    class_balance: 0.5
    min_gap_frames: 1
    background_noise: 0.03
  single:
    extends: teacher
    teacher: teacher
    pseudo_labels: {decode: true, mask_by_tags: true}
    trainer: {<<: *trainer, name: noisy_student, plateau_factor: 1, stop_epochs: 1000}
    batch: {strong: 12, weak: 12, unlabeled: 12}
  teacher2: {extends: teacher, seed: 1}
  teacher3: {extends: teacher, seed: 2}
  single2: {extends: single, teacher: teacher2}
  single3: {extends: single, teacher: teacher3}
  ensemble: {members: [single, single2, single3], ensembler: average}
  # In no row, so it runs only if one is added.
  distilled: {extends: single, teacher: ensemble, start: single, rounds: 1}

table:
  - {name: Best single model, stage: single}
  - {name: Best ensemble, stage: ensemble}
