# The stacked BiLSTM at the paper's sizes, on AI Challenger's OQMRC.
task: opinion
output: runs/opinion
seeds: [1, 2, 3, 4, 5]
data:
  train: data/oqmrc/*train*.json
  dev: data/oqmrc/*valid*.json
  augment: true
model:
  type: stacked
  tokens: mixed
  embedding: 256
  hidden: 256
  layers: 4
  dropout: 0.2
train:
  epochs: 25  # λ reaches 0 after 20
  batch_size: 256
  eval_batch_size: 256
  lr: 1.0e-3
