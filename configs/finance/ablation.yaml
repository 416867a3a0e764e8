# The Match-LSTM paper's ablation and baselines.
# One further variant sorts by the question in training too.
extends: finance/match_lstm
seeds: [1, 2, 3]
baseline: variant=full
sweep:
  variant:
    - {name: full}
    - {name: no_reconstruction, data.train_passages: fused, data.dev_passages: fused}
    - {name: no_self_attention, model.self_attention: false}
    - {name: no_cross_attention, model.cross_attention: false}
    - {name: sorted_by_question, data.train_passages: sorted}
    - {name: plain_match_lstm, model.self_attention: false, model.cross_attention: false}
    - {name: bidaf, model.type: bidaf}
    - {name: qanet, model.type: qanet}
