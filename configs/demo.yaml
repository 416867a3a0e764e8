# A small five-seed ensemble on a bundled, synthetic Chinese sample.
task: multidoc
seeds: [1, 2, 3, 4, 5]
data:
  train: "%recipes%/samples/multidoc.train.jsonl"
  dev: "%recipes%/samples/multidoc.dev.jsonl"
  test: "%recipes%/samples/multidoc.test.jsonl"
  train_passages: fused
  dev_passages: fused
  vectors: random  # a few hundred questions are too little text for Word2Vec
model:
  type: mixed
  embedding: 32
  hidden: 24
  features: [in_question]
train:
  epochs: 5
  batch_size: 16
  lr: 5.0e-3
  clip: 5.0
