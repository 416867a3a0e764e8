# Our best DuReader ensemble, at a size for a sample and two CPU cores.
# A few hundred questions overfit wider or trainable word vectors.
extends: dureader/best
data:
  segmenter: rjieba
  min_count: 5
  vector_threads: 1
model:
  embedding: 16
  freeze_embedding: true
  hidden: 16
  dropout: 0.2
train:
  epochs: 12
  batch_size: 8
  lr: 1.0e-2
