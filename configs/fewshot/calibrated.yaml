# Calibrated Splinter on Splinter's five SQuAD samples of 16 examples.
task: extractive
seeds: [42, 43, 44, 45, 46]
data:
  train: data/mrqa/squad/squad-train-seed-%seed%-num-examples-%shots%.jsonl*
  dev: data/mrqa/squad/dev.jsonl*
  shots: 16
model:
  type: calibrated
  encoder: tau/splinter-base
  answer_pieces: 10
  abstain: false
train:
  epochs: 10
  min_steps: 200
  batch_size: 12
  lr: 3.0e-5
  schedule: linear
  warmup: 0.1
  clip: 1.0
  keep: last  # dev is the test set, so it is scored once
  eval_every: end
