# The parts of dureader/best, added to cmrc/mixed one at a time.
extends: cmrc/mixed
seeds: [1, 2, 3]
sweep:
  variant:
    - {name: rank_prior, model.rank_prior: true}
    - {name: document_loss, model.document_loss: true}
    - {name: all_labels, data.labels: all}
    - {name: features, model.features: [in_question, in_documents, edit, jaccard, layout, topic, type]}
    - {name: yesno_head, model.yesno_head: true}
    - name: all_parts
      data.labels: all
      model.features: [in_question, in_documents, edit, jaccard, layout, topic, type]
      model.rank_prior: true
      model.document_loss: true
      model.yesno_head: true
      model.decode: expected
