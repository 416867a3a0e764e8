# Our best DuReader ensemble, at the size of the Mixed paper.
# It chooses the document and aims at ROUGE-L. docs/results.md says what each part gains.
extends: dureader/mixed
data:
  train_passages: fused
  dev_passages: fused
  labels: all
model:
  features: [in_question, in_documents, edit, jaccard, layout, topic, type]
  rank_prior: true
  document_loss: true
  yesno_head: true
  decode: expected
  average: spans
  answer_words: 300
train:
  schedule: linear
  warmup: 0.1
  clip: 5.0
