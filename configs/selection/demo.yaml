# A small ensemble for answer selection, on a bundled Chinese sample.
task: selection
seeds: [1, 2, 3]
data:
  train: "%recipes%/samples/selection.train.jsonl"
  dev: "%recipes%/samples/selection.dev.jsonl"
  test: "%recipes%/samples/selection.test.jsonl"
  vectors: random
model:
  embedding: 32
  hidden: 24
  negatives: 3
train:
  epochs: 4
  batch_size: 16
  lr: 5.0e-3
