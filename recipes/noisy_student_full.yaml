description: Table 2 of the DCASE 2021 report on the noisy student (arXiv 2107.02569).
extends: [baseline.yaml, noisy_student.yaml]

stages:
  plain_student: {extends: student, loss: {beta: 0}}
  students:
    extends: student
    sweep: {fold: [0, 1, 2, 3, 4], loss.beta: [0, 0.3, 0.5, 0.7, 0.9]}
  plain_folds: {members: students, where: {loss.beta: 0}, ensembler: best_per_fold}
  folds: {members: students, ensembler: best_per_fold}
  top5: {members: students, ensembler: {name: top_k, k: 5}}
  top10: {members: students, ensembler: {name: top_k, k: 10}}

scales:
  demo:
    note: >-
      The demo's training runs are very short. The smaller CRNN learns these easy sounds faster than
      the RCRNN, and each student gets only 60 steps, so the order says nothing about the methods.
    stages.baseline.trainer: &demo_trainer {name: mean_teacher, lr: 0.008, rampup_epochs: 25}
    stages.baseline.epochs: 130
    stages.teacher.trainer: *demo_trainer
    stages.teacher.epochs: 130
    stages.student.trainer.lr: 0.003
    stages.student.epochs: 15
    stages.students.sweep.loss.beta: [0, 0.5, 0.9]
  small:
    stages.students.sweep.loss.beta: [0, 0.5, 0.9]
    stages.students.epochs: 25

table:
  - name: CRNN mean teacher (baseline)
    stage: baseline
    columns: {Feature noise: false, Model noise: false, Label noise: false}
    published: {event_f1: 0.401, psds1: 0.342, psds2: 0.527}
  - name: RCRNN mean teacher
    stage: teacher
    columns: &two_noises {Feature noise: true, Model noise: true, Label noise: false}
    published: {event_f1: 0.491, psds1: 0.403, psds2: 0.600}
  - name: Noisy student (single, no label noise)
    stage: plain_student
    columns: *two_noises
    published: {event_f1: 0.516, psds1: 0.425, psds2: 0.649}
  - name: Noisy student (single)
    stage: student
    columns: &three_noises {Feature noise: true, Model noise: true, Label noise: true}
    published: {event_f1: 0.523, psds1: 0.434, psds2: 0.659}
  - name: Noisy student (5 folds, no label noise)
    stage: plain_folds
    columns: *two_noises
    published: {event_f1: 0.536, psds1: 0.449, psds2: 0.675}
  - name: Noisy student (5 folds)
    stage: folds
    columns: *three_noises
    published: {event_f1: 0.539, psds1: 0.450, psds2: 0.682}
  - name: Noisy student (Top1-5)
    stage: top5
    columns: *three_noises
    published: {event_f1: 0.544, psds1: 0.451, psds2: 0.679}
  - name: Noisy student (Top1-10)
    stage: top10
    columns: *three_noises
    published: {event_f1: 0.554, psds1: 0.457, psds2: 0.685}
