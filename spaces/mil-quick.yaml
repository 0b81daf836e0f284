# MIL: a first look in minutes on a laptop, with short training and a searched learning rate.
task: mil
objective: auc
trials: 24
evaluation:
  splits: 10
model:
  name: dsmil
  query: {choice: [mlp, linear]}
  instance_weight: {choice: [0, 0.25, 0.5]}
augmentation:
  one_of:
    - {name: none}
    - {name: sampling, q: {uniform: [0.25, 1]}}
    - {name: selective_sampling, q: {uniform: [0.25, 1]}}
    - {name: noise, sigma: {log_uniform: [0.01, 1]}}
    - {name: inter_mixup, pairs: {choice: [same_class, any_class]}}
    - name: intra_mixup
      alpha: {choice: [linear, multilinear]}
      beta: {uniform: [0, 1]}
training:
  epochs: 12
  learning_rate: {log_uniform: [1e-4, 3e-3]}
  weight_decay: {log_uniform: [1e-4, 3e-2]}
  standardise: {choice: [false, true]}
