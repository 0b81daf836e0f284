task: mil
objective:
- accuracy
sampler: tpe
pruning: true
baseline: true
trials: 5
seed: 0
evaluation:
  scheme: repeated_holdout
  splits: 4
  validation: 0.2
  test: auto
  group_by: patient
  score_by: slide
  ece_bins: 15
  nested: null
origin: null
model:
  query: linear
training:
  epochs: 3
  precision: float32
  learning_rate:
    log_uniform:
    - 0.003
    - 0.1
