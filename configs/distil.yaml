# A small English reader that learns from a larger one or an ensemble.
# Set train.teacher, data.train and data.unlabelled, and data.corpus for rows without a passage.
task: extractive
model:
  type: span
  encoder: sentence-transformers/all-MiniLM-L6-v2
  answer_pieces: 100
train:
  epochs: 2
  batch_size: 16
  lr: 1.5e-4
  schedule: linear
  warmup: 0.1
  clip: 1.0
