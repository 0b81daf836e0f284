# A search on Kather-5000 that two cores finish in five minutes.
task: multiscale
objective: [f1, ece]
sampler: grid
baseline: false
evaluation: {group_by: item, recalibrate: false}
model:
  backbone: resnet18.tv_in1k
  crops: 0
  trainable_stages: 2
augmentation: {name: flips}
training:
  epochs: 8
  batch_size: 32
  optimiser: adamw
  learning_rate: {choice: [2e-4, 6e-4]}
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.1
  memory_gb: 3
