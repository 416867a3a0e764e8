# The Mixed paper's ablation, and two comparisons of our own.
extends: dureader/mixed
seeds: [1, 2, 3]
baseline: variant=full
sweep:
  variant:
    - {name: full}
    - {name: no_self_attention, model.self_attention: false}
    - {name: no_vectors, data.vectors: random}
    - {name: no_fused_dev, data.dev_passages: best}
    - {name: no_cleaning, data.clean: false}
    - {name: train_as_tested, data.train_passages: by_source}
    - {name: word_features, model.features: [in_question, in_documents, edit, jaccard]}
