# The claims of the Mixed and Match-LSTM papers, one change at a time.
# Compare the first two variants with cmrc/mixed, and the last two with match_lstm.
extends: cmrc/mixed
seeds: [1, 2, 3]
sweep:
  variant:
    - {name: no_self_attention, model.self_attention: false}
    - {name: no_vectors, data.vectors: random, model.freeze_embedding: false}
    - {name: match_lstm, model.type: match_lstm}
    - {name: no_sorting, model.type: match_lstm, data.train_passages: fused, data.dev_passages: fused}
    - {name: no_cross_attention, model.type: match_lstm, model.cross_attention: false}
