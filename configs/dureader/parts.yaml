# What each part of dureader/small gains, taken out one at a time.
# Compare each variant with dureader/small.
extends: dureader/small
seeds: [1]
sweep:
  variant:
    - {name: no_rank_prior, model.rank_prior: false}
    - {name: no_document_loss, model.document_loss: false}
    - {name: one_label, data.labels: best}
    - {name: gold_passages, data.train_passages: gold}
    - {name: paper_features, model.features: [in_question, in_documents, edit, jaccard]}
