# BART, held to quoting, on Splinter's five SQuAD samples of 16 examples.
task: extractive
seeds: [42, 43, 44, 45, 46]
data:
  train: data/mrqa/squad/squad-train-seed-%seed%-num-examples-%shots%.jsonl*
  dev: data/mrqa/squad/dev.jsonl*
  shots: 16
model:
  type: generative
  encoder: facebook/bart-base
  abstain: false
train:
  epochs: 1
  min_steps: 60
  batch_size: 4
  lr: 2.0e-5
  clip: 1.0
  keep: last  # dev is the test set, so it is scored once
  eval_every: end
