# BERT-LSTM with and without its encoder, its BiLSTM and its attention.
# For the paper's word vectors, add data.vectors=glove.840B.300d.txt.
extends: selection/bert_lstm
baseline: input=words
sweep:
  input:
    - {name: encoder}
    - {name: words, model.encoder: null, train.lr: 1.0e-3}
  model.lstm: [true, false]
  model.attention: [true, false]
