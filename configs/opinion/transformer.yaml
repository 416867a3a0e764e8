# The opinion paper's baseline: a classifier on a pretrained encoder.
task: opinion
seeds: [1]
data:
  train: data/oqmrc/*train*.json
  dev: data/oqmrc/*valid*.json
model:
  type: transformer
  encoder: google-bert/bert-base-chinese
  dropout: 0.1
train:
  epochs: 2
  batch_size: 32
  lr: 3.0e-5
  schedule: linear
  warmup: 0.1
  clip: 1.0
