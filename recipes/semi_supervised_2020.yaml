description: Table 1 of the DCASE 2020 report on the semi-supervised loss (arXiv 2007.00947).
published_on: DESED

metrics:
  event_f1: event_f1
  event_error_rate: event_error_rate
  psds: {name: psds, dtc: 0.5, gtc: 0.5, cttc: 0.3, alpha_ct: 0, alpha_st: 0}
  psds_cross_trigger: {name: psds, dtc: 0.5, gtc: 0.5, cttc: 0.3, alpha_ct: 1, alpha_st: 0}
  psds_macro: {name: psds, dtc: 0.5, gtc: 0.5, cttc: 0.3, alpha_ct: 0, alpha_st: 1}
  psds1: psds1
  psds2: psds2
  psds1_exact: psds1_exact
  psds2_exact: psds2_exact
shown: [event_f1, event_error_rate, psds, psds_cross_trigger, psds_macro]

stages:
  baseline:
    features: {name: log_mel, n_fft: 2048, hop: 255}
    model: crnn
    trainer: {name: mean_teacher, lr: 0.001, rampup_epochs: 50, ema: 0.999}
    teacher_noise: [{name: gaussian_noise, snr_db: 30, before_finish: true}]
    batch: &batch {strong: 6, weak: 12, unlabeled: 6}
    epochs: 200
    weak_held_out: 0.1
  students:
    teacher: baseline
    start: null
    features: {name: log_mel, n_fft: 512, hop: 255}
    model: skip_crnn
    trainer: {name: noisy_student, lr: 0.0009, plateau_on: squared_error}
    loss: interpolated_bce
    augment: [mixup, spec_augment, gaussian_noise]
    batch: *batch
    epochs: 200
    # The report's β weighs the label, so each of these is 1 - β.
    sweep: {fold: [0, 1, 2, 3, 4], loss.beta: [0.7, 0.5, 0.3, 0.1]}
  folds3: {members: students, where: {loss.beta: 0.7}, ensembler: average}
  folds5: {members: students, where: {loss.beta: 0.5}, ensembler: average}
  folds7: {members: students, where: {loss.beta: 0.3}, ensembler: average}
  folds9: {members: students, where: {loss.beta: 0.1}, ensembler: average}

scales:
  demo:
    stages.students.epochs: 100
  small:
    stages.baseline.model: {name: crnn, widths: [16, 32, 64, 64, 64, 64], dropout: 0.3, norm_momentum: 0.1}
    # With Adam, a fresh student learns too little in these few steps. Its teacher gets the same help.
    stages.baseline.trainer: {name: mean_teacher, optimiser: muon, lr: 0.004, cooldown: 0.6}
    stages.students.trainer:
      {name: noisy_student, optimiser: muon, lr: 0.004, cooldown: 0.6, plateau_on: squared_error}
    stages.students.epochs: 80

table:
  - name: Baseline
    stage: baseline
    published: {event_f1: 0.3724, event_error_rate: 1.39, psds: 0.610, psds_cross_trigger: 0.524, psds_macro: 0.442}
  - name: Single model (β = 0.3)
    stage: students
    where: {loss.beta: 0.7}
    published: {event_f1: 0.4192, event_error_rate: 1.17, psds: 0.698, psds_cross_trigger: 0.632, psds_macro: 0.537}
  - name: Single model (β = 0.5)
    stage: students
    where: {loss.beta: 0.5}
    published: {event_f1: 0.4246, event_error_rate: 1.14, psds: 0.701, psds_cross_trigger: 0.637, psds_macro: 0.544}
  - name: Single model (β = 0.7)
    stage: students
    where: {loss.beta: 0.3}
    published: {event_f1: 0.4118, event_error_rate: 1.15, psds: 0.700, psds_cross_trigger: 0.636, psds_macro: 0.541}
  - name: Single model (β = 0.9)
    stage: students
    where: {loss.beta: 0.1}
    published: {event_f1: 0.4241, event_error_rate: 1.13, psds: 0.697, psds_cross_trigger: 0.632, psds_macro: 0.532}
  - name: 5-fold ensemble (β = 0.3)
    stage: folds3
    published: {event_f1: 0.4460, event_error_rate: 1.05, psds: 0.724, psds_cross_trigger: 0.666, psds_macro: 0.560}
  - name: 5-fold ensemble (β = 0.5)
    stage: folds5
    published: {event_f1: 0.4523, event_error_rate: 1.05, psds: 0.725, psds_cross_trigger: 0.667, psds_macro: 0.562}
  - name: 5-fold ensemble (β = 0.7)
    stage: folds7
    published: {event_f1: 0.4453, event_error_rate: 1.04, psds: 0.725, psds_cross_trigger: 0.667, psds_macro: 0.562}
  - name: 5-fold ensemble (β = 0.9)
    stage: folds9
    published: {event_f1: 0.4396, event_error_rate: 1.07, psds: 0.721, psds_cross_trigger: 0.665, psds_macro: 0.558}
