# A general Chinese reader, trained on CMRC 2018 at a laptop's size.
# With a GPU, set model.encoder_layers=null data.empty_windows=null train.epochs=2 train.lr=3e-5.
task: extractive
data:
  train: data/cmrc2018/cmrc2018_train.json*
  dev: data/cmrc2018/cmrc2018_trial.json*
  window_pieces: 160
  window_advance: 112
  empty_windows: 0.25
model:
  type: span
  encoder: google-bert/bert-base-chinese
  encoder_layers: 6
  dropout: 0.0
  answer_pieces: 64
train:
  epochs: 1
  batch_size: 16
  lr: 1.0e-4
  schedule: linear
  warmup: 0.1
  clip: 1.0
  eval_every: end
