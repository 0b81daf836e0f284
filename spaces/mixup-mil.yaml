# MIL: DSMIL's streams and every augmentation of the MixUp-MIL paper, at the paper's training length.
task: mil
objective: accuracy
trials: 60
model:
  name: dsmil
  query: {choice: [mlp, linear]}
  instance_weight: {choice: [0, 0.25, 0.5, 0.75, 1]}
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
  epochs: 200
  learning_rate: 2e-4
  weight_decay: 5e-3
