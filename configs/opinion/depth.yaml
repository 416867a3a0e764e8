# The stacked BiLSTM at depths 2 to 4, with and without joint training.
extends: opinion/stacked
seeds: [1, 2, 3]
sweep:
  model.layers: [2, 3, 4]
  model.joint: [true, false]
