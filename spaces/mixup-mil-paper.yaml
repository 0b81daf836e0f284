# MIL: the MixUp-MIL paper's comparisons as a grid, under its protocol.
# The values of q, sigma and beta are our choice. `status` gives each cell's mean and deviation over splits.
task: mil
objective: accuracy
sampler: grid
pruning: false
evaluation:
  recalibrate: false # the paper scores its models as they were trained
  scheme: repeated_holdout
  splits: 32
  validation: 0.2
  test: none
one_of:
  # All five stream weightings, without augmentation: EMB, 1/3, 2/2, 3/1 and INST.
  - label: streams
    model:
      instance_weight: {choice: [0, 0.25, 0.5, 0.75, 1]}
  # Each augmentation, on EMB and 2/2.
  - label: augmented
    model:
      instance_weight: {choice: [0, 0.5]}
    augmentation:
      one_of:
        - {name: sampling, q: {choice: [0.25, 0.5, 0.75]}}
        - {name: selective_sampling, q: {choice: [0.25, 0.5, 0.75]}}
        - {name: noise, sigma: {choice: [0.01, 0.1, 1]}}
        - {name: inter_mixup, pairs: {choice: [same_class, any_class]}}
        - name: intra_mixup
          alpha: {choice: [linear, multilinear]}
          beta: {choice: [0.25, 0.5, 0.75, 1]}
training:
  epochs: 200
  learning_rate: 2e-4
