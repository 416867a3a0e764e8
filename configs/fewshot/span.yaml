# Ordinary fine-tuning of an encoder on all of SQuAD.
task: extractive
data:
  train: data/squad/train*.json*
  dev: data/squad/dev*.json*
model:
  type: span
  encoder: google-bert/bert-base-uncased
  answer_pieces: 30
train:
  epochs: 2
  batch_size: 12
  lr: 3.0e-5
  schedule: linear
  warmup: 0.1
  clip: 1.0
