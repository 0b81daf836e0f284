task: mil
objective:
- auc
sampler: tpe
pruning: true
baseline: false
trials: null
seed: 0
evaluation:
  scheme: provided
  validation: 0.2
  score_by: slide
  ece_bins: 15
  nested: null
origin:
  dataset: /study/data/provided-folds
  fingerprint: ce49393630553d1db3d639921f1b4414
  splits: 3ccca09e30b6d1ed
  run: /study/runs/provided-folds
  trial: 1
  recipe: 46f8750f446303fc1d1bf39c07e73b8b
  block_ends:
  - 2
  - 3
  validation:
    accuracy: 0.7666666666666666
    balanced_accuracy: 0.6333333333333333
    f1: 0.7498923933209647
    precision: 0.7575313575313576
    recall: 0.7666666666666666
    auc: 0.6638888888888889
    auprc: 0.8400340051689699
    ece: 0.10552664090773854
    nll: 0.5499148345304364
    brier: 0.18248593128168214
    sensitivity: 0.9055555555555556
    specificity: 0.3611111111111111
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
  fold_winners:
  - model:
      name: dsmil
      query: linear
      width: 128
      instance_weight: 0.5
    augmentation: []
    training:
      epochs: 3
      learning_rate: 0.006336616544359497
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
  - model:
      name: dsmil
      query: linear
      width: 128
      instance_weight: 0.5
    augmentation: []
    training:
      epochs: 3
      learning_rate: 0.006336616544359497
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
  - model:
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
