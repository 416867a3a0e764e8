# The stacked BiLSTM beside Match-LSTM, BiDAF, R-Net and QANet.
# Each of those has a classifier in place of its pointer.
# All have opinion/small's sizes and training. For the paper's sizes, extend opinion/stacked.
extends: opinion/small
seeds: [1, 2, 3]
baseline: reader=stacked
sweep:
  reader:
    - {name: stacked, model.type: stacked}
    - {name: match_lstm, model.type: match_lstm}
    - {name: bidaf, model.type: bidaf}
    - {name: r_net, model.type: r_net}
    - {name: qanet, model.type: qanet, model.blocks: 1, model.heads: 1, model.dropout: 0.1}
