description: The recipe `best` with YAMNet's embeddings, unless it scores higher without them.
extends: best.yaml

configure: {training_stages: [teacher, teacher_without_encoder, single_without_encoder]}

stages:
  teacher:
    extra_features: {encoder: yamnet}
  teacher_without_encoder: {extends: teacher, extra_features: null}
  single_without_encoder: {extends: single, teacher: teacher_without_encoder, extra_features: null}
  selected:
    members: [single, single_without_encoder]
    ensembler: {name: top_k, k: 1}
  ensemble:
    members: [single, single2, single3, single_without_encoder]
    ensembler: {name: top_k, k: 3}

table:
  - {name: Best single model, stage: selected}
  - {name: Best ensemble, stage: ensemble}
