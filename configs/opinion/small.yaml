# The stacked BiLSTM for a few thousand questions and two CPU cores.
# The settings were chosen on a fifth of DuReader-yesno's questions.
task: opinion
seeds: [1, 2, 3, 4, 5]
data:
  train: data/yesno/*train*.json*
  dev: data/yesno/*dev*.json*
  vector_epochs: 20
model:
  embedding: 64
  hidden: 64
  layers: 2
  dropout: 0.3
  embedding_dropout: 0.3
train:
  epochs: 8
  batch_size: 64
  eval_batch_size: 256
  lr: 2.0e-3
  schedule: linear
  clip: 5.0
  keep: last
