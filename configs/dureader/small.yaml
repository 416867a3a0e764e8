# Our best DuReader ensemble, at a size for a sample and two CPU cores.
extends: dureader/best
output: runs/dureader-small
data:
  segmenter: rjieba
  min_count: 60
  vector_threads: 1
model:
  embedding: 16
  hidden: 16
train:
  epochs: 8
  batch_size: 8
  lr: 1.0e-2
  keep: last
