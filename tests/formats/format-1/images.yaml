# Exported by histotune (156f6331). Train it with `histotune rerun`.
# The data that it was chosen on is synthetic.
task: multiscale
model:
  backbone: test_resnet
  weights: random
  image_size: 32
  trainable_stages: all
  crops: 1
  crop_ratio: 0.85
  crop_centre: centre
  consistency_weight: 1.0
  auxiliary_weight: 0.0
  modality_encoding: true
  head_width: 512
augmentation: []
training:
  epochs: 2
  batch_size: 8
  optimiser: adam
  learning_rate: 0.00022726792833685071
  head_rate_factor: 1.0
  weight_decay: 0.0
  beta1: 0.9
  beta2: 0.999
  schedule: constant
  warmup: 0.0
  precision: float32
  memory_gb: 8.0
calibration:
  temperature_scaling: false
  label_smoothing: 0.0
  entropy_penalty: 0.0
  mmce: 0.0
  dca: 0.0
objective:
- accuracy
seed: 0
evaluation:
  scheme: repeated_holdout
  splits: 1
  validation: 0.2
  test: 0.2
  group_by: patient
  score_by: slide
  ece_bins: 15
baseline: false
origin:
  dataset: /study/data/images
  fingerprint: f79b2dbdd488f1597ab51b6d76f45391
  splits: c5d5cc7a5b8f184f
  run: /study/runs/images
  trial: 1
  recipe: 3bd2722c8faf2e192b9592326f74a421
  block_ends:
  - 1
  validation:
    accuracy: 0.6666666666666666
    balanced_accuracy: 0.5
    f1: 0.5333333333333333
    precision: 0.4444444444444444
    recall: 0.6666666666666666
    auc: 0.875
    auprc: 0.8333333333333333
    ece: 0.30697953885144513
    nll: 0.5992027937961173
    brier: 0.20573562136336376
    sensitivity: 0.0
    specificity: 1.0
  versions:
    histotune: 0.1.0
    torch: 2.14.1
    timm: 1.0.32
    numpy: 2.4.6
    scikit-learn: 1.9.1
    optuna: 5.1.0
    ray: 2.61.0
