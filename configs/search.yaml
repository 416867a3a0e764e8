# Trains an embedder on your own questions and documents.
# Set data.train and data.corpus.
# For documents in English alone, set model.encoder=intfloat/e5-small-v2.
task: selection
data:
  holdout: 0.2
model:
  type: embedder
  encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  dropout: 0.0
  question_length: 64
  answer_length: 256
  word_weight: 0.3
train:
  score_start: true
  epochs: 3
  batch_size: 32
  lr: 1.0e-4
  schedule: linear
  warmup: 0.1
  clip: 1.0
  eval_every: end
