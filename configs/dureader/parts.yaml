# What each part of dureader/small gains, taken out one at a time.
extends: dureader/small
output: runs/dureader-parts
seeds: [1, 2, 3]
baseline: variant=full
sweep:
  variant:
    - {name: full}
    - {name: no_rank_prior, model.rank_prior: false}
    - {name: no_document_loss, model.document_loss: false}
    - {name: one_label, data.labels: best}
    - {name: gold_passages, data.train_passages: gold}
    - {name: paper_features, model.features: [in_question, in_documents, edit, jaccard]}
    - {name: no_yesno_head, model.yesno_head: false}
