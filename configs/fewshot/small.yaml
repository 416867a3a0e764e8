# A few-shot table for two CPU cores, before and after fewshot/pretrain.
extends: fewshot/calibrated
baseline: model.type=span
train:
  min_steps: 100
  lr: 1.0e-4
  save_model: false
sweep:
  encoder:
    - {name: plain, model.encoder: google/bert_uncased_L-2_H-128_A-2}
    - {name: pretrained, model.encoder: ./runs/pretrain, model.own_head: true}
  model.type: [span, qass, calibrated]
  data.shots: [16, 128]
