# A few-shot run on a bundled English sample, with an 18 MB encoder.
task: extractive
seeds: [1, 2, 3]
data:
  train: "%recipes%/samples/extractive.train.jsonl"
  dev: "%recipes%/samples/extractive.dev.jsonl"
  test: "%recipes%/samples/extractive.test.jsonl"
  shots: 16
model:
  type: calibrated
  encoder: google/bert_uncased_L-2_H-128_A-2
  abstain: false
train:
  epochs: 1
  min_steps: 60
  batch_size: 8
  lr: 5.0e-4
  schedule: linear
  warmup: 0.1
  clip: 1.0
  keep: last
  eval_every: end
