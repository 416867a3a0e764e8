# Trains a QA checkpoint further on your own questions and documents.
# Set data.train and data.corpus. For Chinese, set model.encoder to a reader that `chinese` trained.
task: extractive
data:
  holdout: 0.2
model:
  type: span
  encoder: deepset/roberta-base-squad2
  own_head: true
  answer_pieces: 100
  abstain: false
train:
  score_start: true
  epochs: 2
  batch_size: 8
  lr: 2.0e-5
  schedule: linear
  warmup: 0.1
  clip: 1.0
  eval_every: end
