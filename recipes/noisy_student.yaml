description: The RCRNN mean teacher and its single noisy student, from the DCASE 2021 report (arXiv 2107.02569).
extends: mean_teacher.yaml

stages:
  student:
    teacher: teacher
    rounds: 2
    model: rcrnn
    trainer: {name: noisy_student, lr: 0.001}
    loss: {name: interpolated_bce, beta: 0.5}
    augment: [spec_augment, mixup, shift]
    epochs: 50

table:
  - name: RCRNN mean teacher
    stage: teacher
    published: {event_f1: 0.491, psds1: 0.403, psds2: 0.600}
  - name: Noisy student (single)
    stage: student
    published: {event_f1: 0.523, psds1: 0.434, psds2: 0.659}
