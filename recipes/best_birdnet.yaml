description: The recipe `best` on BirdNET's embeddings, whose licence is non-commercial.
extends: best.yaml

window_seconds: 6  # BirdNET takes 3 s at a time

stages:
  teacher:
    extra_features: {encoder: birdnet}
    model: {widths: [8, 16, 32, 64], time_pooling: [2], gru_layers: 1}
    loss: {strong_tag_weight: 0.25}
  selected: {members: single, ensembler: average}

table:
  - {name: Best single model, stage: selected}
  - {name: Best ensemble, stage: ensemble}
