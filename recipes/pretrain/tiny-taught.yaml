# What `--recipe tiny` means with --teacher: 3 layers of width 192, and under 5M parameters.
# A model can hold no more of the teacher's features than it is wide, so the vocabulary is cut to pay for width.
extends: tiny
model:
  num_hidden_layers: 3
  hidden_size: 192
  head_width: 64
  dropout: 0.0
corpus:
  keep_pieces: 17500
objective:
  mask_rate: 0.04  # enough to keep the head working; each mask blurs what the features teach
teacher:
  share: 0.45
training:
  batch_size: 16
  eval_every: 0
optimizer:
  lr: 6.0e-3
  weight_decay: 0.01
