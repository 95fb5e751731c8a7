description: What the DCASE 2021 report does not ask. Each row changes one thing in `noisy_student`.
extends: noisy_student.yaml
seeds: 3

stages:
  supervised:
    extends: teacher
    trainer: {name: supervised, lr: 0.001, rampup_epochs: 50}
    batch: {strong: 12}
  long_teacher: {extends: teacher, epochs: 300}
  no_feature_noise: {extends: student, augment: []}
  no_dropout: {extends: student, model: {dropout: 0}}
  one_round: {extends: student, rounds: 1}
  attached: {extends: student, loss: {detach: false}}

scales:
  small:
    stages.supervised.trainer.lr: 0.002

table:
  - {name: Strong clips only, stage: supervised}
  - {name: Mean teacher, stage: teacher}
  - {name: Mean teacher for as many steps as teacher and student, stage: long_teacher}
  - {name: Noisy student, stage: student}
  - {name: Student without feature noise, stage: no_feature_noise}
  - {name: Student without dropout, stage: no_dropout}
  - {name: Student of one round, stage: one_round}
  - {name: Student with the target attached, stage: attached}
