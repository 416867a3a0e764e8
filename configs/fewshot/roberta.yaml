# Splinter's RoBERTa baseline on 256 SQuAD examples.
# Splinter's own code scores F1 55.7 ± 5.0, on worse tokens than ours: see docs/results.md.
extends: fewshot/calibrated
data:
  shots: 256
model:
  type: span
  encoder: FacebookAI/roberta-base
