# What `--recipe mini` means with --teacher: 4 layers of width 384, and under 15M parameters.
extends: tiny-taught
model:
  num_hidden_layers: 4
  hidden_size: 384
teacher:
  share: 0.35
optimizer:
  lr: 3.0e-3
