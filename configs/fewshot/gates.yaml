# Calibrated Splinter with 1 to 3 gates, and each form of its KL term.
extends: fewshot/calibrated
baseline: model.gates=2
train:
  save_model: false
sweep:
  model.gates: [1, 2, 3]
  model.kl: [smoothed, dropout, none]
