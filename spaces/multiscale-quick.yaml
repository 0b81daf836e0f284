# Images: a first look in minutes on a laptop, training the last stage of ResNet-18 on small views.
task: multiscale
objective: [accuracy, ece]
trials: 8
model:
  backbone: resnet18.tv_in1k
  image_size: 96
  trainable_stages: 1
  crops: {choice: [0, 1, 2]}
  crop_ratio: {choice: [0.7, 0.85]}
  consistency_weight: {choice: [0, 1]}
training:
  epochs: 3
  batch_size: 32
  learning_rate: {log_uniform: [1e-4, 1e-3]}
  schedule: cosine
  memory_gb: 3
calibration:
  temperature_scaling: {choice: [false, true]}
