description: The recipe `best` on frame_mn10's embeddings. `best` competes if they may not suit.
extends: best.yaml

# The configurator excludes the fallback from both ensembles if the encoder suits the data.
configure:
  training_stages: [teacher, teacher_without_encoder, single_without_encoder]
  fallback_stage: single_without_encoder

stages:
  teacher:
    extra_features: {encoder: {name: frame_mn10, blocks: [6, 12], class_scores: true}}
    model: {widths: [8, 16, 32, 64], time_pooling: [2], gru_layers: 1}
    loss: {strong_tag_weight: 0.25}
  teacher_without_encoder: &without_encoder
    extends: teacher
    extra_features: null
    model: {widths: [16, 32, 64, 64, 64, 64], time_pooling: [1, 2], gru_layers: 2}
    loss: {strong_tag_weight: 0}
  single_without_encoder: {<<: *without_encoder, extends: single, teacher: teacher_without_encoder}
  selected:
    members: [single_without_encoder, single]
    ensembler: {name: top_k, k: 1}
  ensemble:
    members: [single, single2, single3, single_without_encoder]
    ensembler: {name: top_k, k: 3}

table:
  - {name: Best single model, stage: selected}
  - {name: Best ensemble, stage: ensemble}
