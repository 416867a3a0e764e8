# The system of dureader/best, with a pretrained encoder as its reader.
# Lengths count its tokens, which in Chinese are characters.
extends: dureader/best
seeds: [1]
data:
  passage_words: 1000
model:
  type: transformer
  encoder: google-bert/bert-base-chinese
  window_overlap: 128
  dropout: 0.1
  answer_words: 400
train:
  epochs: 2
  batch_size: 8
  eval_batch_size: 8
  lr: 3.0e-5
  clip: 1.0
