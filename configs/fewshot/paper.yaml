# The few-shot table: 8 data sets × 7 sizes × 3 models × 5 samples.
extends: fewshot/calibrated
baseline: reader=splinter
train:
  save_model: false
sweep:
  dataset:
    - name: squad
      data.train: data/mrqa/squad/squad-train-seed-%seed%-num-examples-%shots%.jsonl*
      data.dev: data/mrqa/squad/dev.jsonl*
    - name: newsqa
      data.train: data/mrqa/newsqa/newsqa-train-seed-%seed%-num-examples-%shots%.jsonl*
      data.dev: data/mrqa/newsqa/dev.jsonl*
    - name: triviaqa
      data.train: data/mrqa/triviaqa/triviaqa-train-seed-%seed%-num-examples-%shots%.jsonl*
      data.dev: data/mrqa/triviaqa/dev.jsonl*
    - name: searchqa
      data.train: data/mrqa/searchqa/searchqa-train-seed-%seed%-num-examples-%shots%.jsonl*
      data.dev: data/mrqa/searchqa/dev.jsonl*
    - name: hotpotqa
      data.train: data/mrqa/hotpotqa/hotpotqa-train-seed-%seed%-num-examples-%shots%.jsonl*
      data.dev: data/mrqa/hotpotqa/dev.jsonl*
    - name: naturalquestions
      data.train: data/mrqa/naturalquestions/naturalquestions-train-seed-%seed%-num-examples-%shots%.jsonl*
      data.dev: data/mrqa/naturalquestions/dev.jsonl*
    - name: bioasq
      data.train: data/mrqa/bioasq/bioasq-train-seed-%seed%-num-examples-%shots%.jsonl*
      data.dev: data/mrqa/bioasq/dev.jsonl*
    - name: textbookqa
      data.train: data/mrqa/textbookqa/textbookqa-train-seed-%seed%-num-examples-%shots%.jsonl*
      data.dev: data/mrqa/textbookqa/dev.jsonl*
  reader:
    - {name: spanbert, model.type: span, model.encoder: SpanBERT/spanbert-base-cased}
    - {name: splinter, model.type: qass}
    - {name: calibrated, model.type: calibrated}
  data.shots: [16, 32, 64, 128, 256, 512, 1024]
