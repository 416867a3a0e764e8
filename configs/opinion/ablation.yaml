# The stacked BiLSTM's ablation, and its other embeddings.
extends: opinion/stacked
seeds: [1, 2, 3]
baseline: variant=full
sweep:
  variant:
    - {name: full}
    - {name: no_joint, model.joint: false}
    - {name: residual, model.joint: false, model.residual: true}
    - {name: no_augmentation, data.augment: false}
    - {name: word, model.tokens: word}
    - {name: character, model.tokens: character}
    - {name: word_pos, model.tokens: word_pos}
    - {name: word_character_pos, model.tokens: word_character_pos}
