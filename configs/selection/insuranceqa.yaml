# BERT-LSTM on InsuranceQA V1, with the hardest of eight negatives.
# The files `vocabulary` and `answers.label.token_idx` must lie beside the questions.
extends: selection/bert_lstm
data:
  train: data/insuranceqa/V1/question.train.token_idx.label
  dev: data/insuranceqa/V1/question.dev.label.token_idx.pool
  test: data/insuranceqa/V1/question.test1.label.token_idx.pool
model:
  negatives: 8
  hardest: true
