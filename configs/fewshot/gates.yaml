# One, two and three gates, with each form of the KL term.
extends: fewshot/calibrated
baseline: model.gates=2
train:
  save_model: false
sweep:
  model.gates: [1, 2, 3]
  model.kl: [smoothed, dropout, none]
