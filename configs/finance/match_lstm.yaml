# Match-LSTM at the paper's sizes, on any questions in DuReader's form.
# The paper's own finance questions are private.
task: multidoc
output: runs/finance
data:
  train: data/finance/train*.json*
  dev: data/finance/dev*.json*
  train_passages: sorted_by_answer
  dev_passages: sorted
  passage_words: 400
model:
  type: match_lstm
  embedding: 150
  hidden: 64
train:
  epochs: 10
  batch_size: 16
  lr: 1.0e-4
