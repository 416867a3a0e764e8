# A small reader trained from nothing, for templated questions only.
# For real questions about your documents, use `answers`.
task: multidoc
seeds: [1, 2, 3]
data:
  segmenter: rjieba
  train_passages: fused
  dev_passages: fused
  max_documents: 3
  vectors: random
model:
  type: mixed
  embedding: 32
  hidden: 24
  dropout: 0.1
  features: [in_question]
train:
  epochs: 8
  batch_size: 16
  lr: 5.0e-3
  clip: 5.0
