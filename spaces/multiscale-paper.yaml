# Images: the multi-scale paper's five variants, three seeds each, with its settings.
# The paper resizes Kather tiles to 160 px. For X-rays it uses 256: add --set model.image_size=256.
task: multiscale
objective: [f1, ece]
sampler: grid
pruning: false
baseline: false
evaluation:
  recalibrate: false # the paper scores its models as they were trained
  splits: 3 # each split has its own seed
model:
  backbone: resnet50.tv_in1k
  image_size: 160
  one_of:
    - {label: SINGLE, crops: 0}
    - {label: MTSL, crops: 2, crop_ratio: 0.85, consistency_weight: 0, modality_encoding: false}
    - {label: MTSL-SC, crops: 2, crop_ratio: 0.85, consistency_weight: 1, modality_encoding: false}
    - {label: MTSL-ME, crops: 2, crop_ratio: 0.85, consistency_weight: 0, modality_encoding: true}
    - {label: MTSL-SCME, crops: 2, crop_ratio: 0.85, consistency_weight: 1, modality_encoding: true}
training:
  epochs: 10 # the paper does not say
  batch_size: 128
  optimiser: adam
  learning_rate: 1e-4
