# A small reader on a frozen reranker, for a sample of DuReader.
# Lengths count its tokens.
extends: dureader/best
seeds: [1]
data:
  passage_words: 480
model:
  type: frozen
  encoder: cross-encoder/mmarco-mMiniLMv2-L12-H384-v1
  encoder_layers: 10
  hidden: 16
  dropout: 0.2
train:
  epochs: 4
  batch_size: 4
  lr: 1.0e-2
  keep: last
  eval_every: end
