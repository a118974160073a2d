# 4 layers of width 256. Not run at full length by this project.
extends: tiny
model:
  num_hidden_layers: 4
  hidden_size: 256
  head_width: 64
optimizer:
  lr: 1.0e-3
