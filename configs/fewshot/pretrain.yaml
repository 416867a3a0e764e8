# Splinter's pre-training on plain text.
# To train on from it, set model.encoder=runs/pretrain model.own_head=true.
task: extractive
output: runs/pretrain
data:
  train: data/text/*.txt*
  recurring_spans: true
  holdout: 0.02
model:
  type: qass
  encoder: google-bert/bert-base-uncased
  abstain: false
train:
  epochs: 3
  batch_size: 32
  lr: 1.0e-4
  schedule: linear
  warmup: 0.1
  clip: 1.0
  keep: last
