# The space of the headline benchmark. headline_peer.py has the same one in Optuna's words.
objective: auc
trials: 40
evaluation: {splits: 8, test: none, score_by: slide} # the peer scores slides
model:
  one_of:
    - {name: dsmil, query: {choice: [mlp, linear]}}
    - {name: abmil}
    - {name: gated_abmil}
augmentation:
  one_of:
    - {name: none}
    - {name: sampling, q: {uniform: [0.25, 1]}}
    - {name: intra_mixup, alpha: multilinear, beta: {uniform: [0, 1]}}
training:
  epochs: 20
  learning_rate: {log_uniform: [1e-5, 1e-2]}
  weight_decay: {log_uniform: [1e-5, 1e-1]}
  standardise: {choice: [false, true]}
