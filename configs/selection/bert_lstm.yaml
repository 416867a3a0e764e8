# BERT-LSTM with attention on WikiQA, at the paper's sizes.
task: selection
seeds: [1, 2, 3]
data:
  train: data/wikiqa/WikiQA-train.t*
  dev: data/wikiqa/WikiQA-dev.tsv
  test: data/wikiqa/WikiQA-test.tsv
model:
  type: siamese
  encoder: google-bert/bert-base-uncased
  hidden: 256
  dropout: 0.2
  margin: 0.1
  negatives: 4
train:
  epochs: 5
  batch_size: 64
  lr: 2.0e-5
