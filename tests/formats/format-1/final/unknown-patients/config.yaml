task: mil
objective:
- accuracy
sampler: tpe
pruning: true
baseline: false
trials: null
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
origin:
  dataset: /study/data/unknown-patients
  fingerprint: 2ab301f0c50c8b08e3704b8738ce15c5
  splits: 30f9ad05b2468e9d
  run: /study/runs/unknown-patients
  trial: 1
  recipe: 46f8750f446303fc1d1bf39c07e73b8b
  block_ends:
  - 2
  - 4
  validation:
    accuracy: 0.78125
    balanced_accuracy: 0.6666666666666667
    f1: 0.7371794871794872
    precision: 0.7315848214285714
    recall: 0.78125
    auc: 0.8333333333333333
    auprc: 0.9192808581781509
    ece: 0.11860553690048922
    nll: 0.506521884003527
    brier: 0.16460799825401498
    sensitivity: 0.9583333333333334
    specificity: 0.375
  versions:
    histotune: 0.1.0
    torch: 2.14.1
    timm: 1.0.32
    numpy: 2.4.6
    scikit-learn: 1.9.1
    optuna: 5.1.0
    ray: 2.61.0
  datasets: {}
  code: {}
  fold_winners: []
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
