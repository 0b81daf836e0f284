# Exported by histotune (1130038a). Train it with `histotune rerun`.
# The data that it was chosen on is synthetic.
task: mil
model:
  name: dsmil
  query: linear
  width: 128
  instance_weight: 0.5
augmentation: []
training:
  epochs: 3
  learning_rate: 0.04150129364085516
  weight_decay: 0.005
  precision: float32
  loss: binary_cross_entropy
  class_weighting: none
  standardise: false
  max_instances: null
  weight_averaging: 0.0
calibration:
  temperature_scaling: false
  label_smoothing: 0.0
  entropy_penalty: 0.0
objective:
- accuracy
seed: 0
evaluation:
  scheme: repeated_holdout
  splits: 6
  validation: 0.2
  test: auto
  group_by: patient
  score_by: slide
  ece_bins: 15
baseline: false
origin:
  dataset: /study/data/bags
  fingerprint: 6cdd6f97fccedccb3915d3f4e8905d17
  splits: 8632422b673d6a49
  run: /study/runs/bags
  trial: 1
  recipe: 46f8750f446303fc1d1bf39c07e73b8b
  block_ends:
  - 3
  - 5
  - 6
  validation:
    accuracy: 0.8484581843277494
    balanced_accuracy: 0.7396747587924059
    f1: 0.8300145212604305
    precision: 0.8624675882365342
    recall: 0.8484581843277494
    auc: 0.8818499066293183
    auprc: 0.9459032859416115
    ece: 0.08316777967531389
    nll: 0.40803021524522726
    brier: 0.12702084618383805
    sensitivity: 0.9571272953625894
    specificity: 0.5222222222222223
  versions:
    histotune: 0.1.0
    torch: 2.14.1
    timm: 1.0.32
    numpy: 2.4.6
    scikit-learn: 1.9.1
    optuna: 5.1.0
    ray: 2.61.0
