# Trains a reranker on your own questions and documents.
# Set data.train and data.corpus, and data.embedder if you search with one.
# For documents in English alone, set model.encoder=cross-encoder/ms-marco-MiniLM-L6-v2.
task: selection
data:
  holdout: 0.2
model:
  type: cross_encoder
  encoder: cross-encoder/mmarco-mMiniLMv2-L12-H384-v1
  dropout: 0.0
  negatives: 3
  question_length: 64
  answer_length: 256
train:
  score_start: true
  epochs: 1
  batch_size: 8
  lr: 3.0e-5
  schedule: linear
  warmup: 0.1
  clip: 1.0
  eval_every: end
