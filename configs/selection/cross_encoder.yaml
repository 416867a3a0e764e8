# A ranker for WikiQA that reads question and candidate together.
# It starts from a model that already ranks passages.
extends: selection/bert_lstm
model:
  type: cross_encoder
  encoder: cross-encoder/ms-marco-MiniLM-L6-v2
  dropout: 0.1
train:
  epochs: 3
  batch_size: 16
  schedule: linear
  warmup: 0.1
  clip: 1.0
