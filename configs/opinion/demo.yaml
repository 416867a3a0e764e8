# A small ensemble for opinion questions, on a bundled Chinese sample.
task: opinion
seeds: [1, 2, 3]
data:
  train: "%recipes%/samples/opinion.train.jsonl"
  dev: "%recipes%/samples/opinion.dev.jsonl"
  test: "%recipes%/samples/opinion.test.jsonl"
  vectors: random
model:
  embedding: 32
  hidden: 24
  layers: 2
train:
  epochs: 4
  batch_size: 16
  lr: 5.0e-3
