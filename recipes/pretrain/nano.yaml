# 1 layer of width 192. Where only [CLS] is read, no matrix of such a model runs for each token.
extends: tiny
model:
  num_hidden_layers: 1
  hidden_size: 192
  intermediate_size: 256
