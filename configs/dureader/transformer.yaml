# A pretrained encoder that reads each of DuReader's passages.
# Lengths count its tokens, which in Chinese are characters.
extends: dureader/mixed
seeds: [1]
data:
  train_passages: ranked
  dev_passages: ranked
  passage_words: 448
model:
  type: transformer
  encoder: google-bert/bert-base-chinese
  dropout: 0.1
  answer_words: 300
train:
  epochs: 2
  batch_size: 8
  eval_batch_size: 8
  lr: 3.0e-5
  schedule: linear
  warmup: 0.1
  clip: 1.0
