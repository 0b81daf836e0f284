# MIL: which model, with which augmentation? The field's networks and every augmentation, with the optimiser.
task: mil
objective: auc
trials: 100
evaluation:
  splits: 10
# The usual DSMIL, so that the verdict says what the search gained.
baseline:
  training: {epochs: 20, standardise: false}
model:
  one_of:
    - {name: mean_pooling, width: {choice: [0, 128]}}
    - {name: max_pooling, width: {choice: [64, 128, 256]}, dropout: {uniform: [0, 0.5]}}
    - {name: abmil, width: {choice: [64, 128, 256]}, dropout: {uniform: [0, 0.5]}}
    - {name: gated_abmil, width: {choice: [64, 128, 256]}, dropout: {uniform: [0, 0.5]}}
    - {name: clam_sb, width: {choice: [64, 128, 256]}, dropout: {uniform: [0, 0.5]}}
    - {name: clam_mb, width: {choice: [64, 128, 256]}, dropout: {uniform: [0, 0.5]}}
    - {name: dsmil, query: {choice: [mlp, linear]}, instance_weight: {choice: [0, 0.25, 0.5]}}
    - {name: transmil, width: {choice: [64, 128]}}
augmentation:
  one_of:
    - {name: none}
    - {name: sampling, q: {uniform: [0.25, 1]}}
    - {name: selective_sampling, q: {uniform: [0.25, 1]}}
    - {name: noise, sigma: {log_uniform: [0.05, 1]}}
    - {name: feature_dropout, rate: {uniform: [0.05, 0.5]}}
    - {name: inter_mixup, pairs: {choice: [same_class, any_class]}}
    - {name: intra_mixup, alpha: {choice: [linear, multilinear]}, beta: {uniform: [0, 1]}}
    - {name: psemix}
training:
  epochs: {choice: [10, 20, 40]}
  learning_rate: {log_uniform: [1e-4, 2e-3]}
  weight_decay: {log_uniform: [1e-5, 1e-2]}
  standardise: {choice: [true, false]}
  class_weighting: {choice: [none, balanced]}
  weight_averaging: {choice: [0, 0.5]}
