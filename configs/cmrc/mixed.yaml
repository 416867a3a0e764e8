# The Mixed ensemble on CMRC 2018 with distractors, for two CPU cores.
# scripts.reproduce writes the data. The settings were chosen on the trial set.
task: multidoc
seeds: [1, 2, 3, 4, 5]
data:
  train: data/cmrc/train.jsonl
  dev: data/cmrc/trial.jsonl
  test: data/cmrc/dev.jsonl
  segmenter: rjieba
  train_passages: sorted
  dev_passages: sorted
  max_documents: 3
  passage_words: 80
  min_count: 10
  vector_epochs: 2
  vector_threads: 1
model:
  type: mixed
  embedding: 64
  freeze_embedding: true
  hidden: 32
  features: [in_question, in_documents, edit, jaccard]
  answer_words: 80
train:
  epochs: 3
  batch_size: 16
  lr: 8.0e-3
  schedule: linear
  warmup: 0.05
  clip: 5.0
