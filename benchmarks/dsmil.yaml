# Reference DSMIL, as it is usually trained on TCGA lung.
objective: auc
model: {name: dsmil}
training: {epochs: 20, learning_rate: 2e-4, weight_decay: 1e-3}
