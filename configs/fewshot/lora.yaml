# The same samples for a small instruction model, through LoRA.
extends: fewshot/generative
model:
  encoder: HuggingFaceTB/SmolLM2-360M-Instruct
  lora: 16
train:
  min_steps: 16
  lr: 3.0e-4
  schedule: linear
  warmup: 0.1
