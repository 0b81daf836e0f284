# Images: crops, consistency and calibration methods on ResNet-50, as a Pareto front of accuracy and ECE.
task: multiscale
objective: [accuracy, ece]
trials: 40
model:
  backbone: resnet50.tv_in1k
  image_size: 160
  trainable_stages: {choice: [1, 2, all]}
  crops: {int: [0, 3]}
  crop_ratio: {uniform: [0.6, 0.95]}
  crop_centre: {choice: [centre, jitter]}
  consistency_weight: {choice: [0, 0.1, 0.3, 1, 3]}
  auxiliary_weight: {choice: [0, 0.3, 1]}
  modality_encoding: {choice: [true, false]}
# Flips suit tiles. Remove them for images that have an up and a down, such as X-rays.
augmentation:
  - {name: flips}
  - one_of:
      - {name: none}
      - {name: mixup, alpha: {log_uniform: [0.1, 1]}}
training:
  epochs: 10
  batch_size: {choice: [32, 64, 128]}
  optimiser: adamw
  learning_rate: {log_uniform: [3e-5, 1e-3]}
  weight_decay: {log_uniform: [1e-4, 0.1]}
  schedule: cosine
  warmup: 0.1
calibration:
  temperature_scaling: {choice: [false, true]}
  one_of:
    - {label: none}
    - {label: smoothing, label_smoothing: {log_uniform: [0.005, 0.2]}}
    - {label: entropy, entropy_penalty: {log_uniform: [0.01, 0.5]}}
    - {label: mmce, mmce: {log_uniform: [0.1, 10]}}
    - {label: dca, dca: {log_uniform: [0.1, 10]}}
