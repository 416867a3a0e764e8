# The DuReader ensemble: five Mixed models at the paper's sizes.
task: multidoc
output: runs/dureader
seeds: [1, 2, 3, 4, 5]
data:
  train: data/dureader/*.train.json
  dev: data/dureader/*.dev.json
  train_passages: gold
  dev_passages: by_source
  vectors: word2vec
model:
  type: mixed
  embedding: 300
  hidden: 150
train:
  epochs: 7
  batch_size: 32
  lr: 1.0e-3
