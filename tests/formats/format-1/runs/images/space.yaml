task: multiscale
objective:
- accuracy
sampler: tpe
pruning: true
baseline: true
trials: 3
seed: 0
evaluation:
  scheme: repeated_holdout
  splits: 1
  validation: 0.2
  test: 0.2
  group_by: patient
  score_by: slide
  ece_bins: 15
  nested: null
origin: null
model:
  backbone: test_resnet
  weights: random
  image_size: 32
  crops: 1
training:
  epochs: 2
  batch_size: 8
  precision: float32
  learning_rate:
    uniform:
    - 1e-05
    - 0.0003
