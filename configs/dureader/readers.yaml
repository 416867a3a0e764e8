# Six small multi-document readers side by side, for two CPU cores.
# scripts/make_distractors.py writes the data.
task: multidoc
data:
  train: data/distractors/train.jsonl
  dev: data/distractors/dev.jsonl
  train_passages: fused
  dev_passages: fused
  segmenter: rjieba
  vectors: random
  min_count: 10
model:
  embedding: 32
  hidden: 32
  features: [in_question]
  answer_words: 15
train:
  epochs: 1
  batch_size: 16
  lr: 5.0e-3
  schedule: linear
  warmup: 0.05
  clip: 5.0
  keep: last
sweep:
  reader:
    - {name: bidaf, model.type: bidaf}
    - {name: mixed, model.type: mixed}
    - {name: match_lstm, model.type: match_lstm}
    - {name: r_net, model.type: r_net}
    - {name: qanet, model.type: qanet, model.blocks: 1, model.heads: 1}
    - name: transformer
      model.type: transformer
      model.encoder: google/bert_uncased_L-2_H-128_A-2
      train.lr: 3.0e-4
