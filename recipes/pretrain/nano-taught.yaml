# What `--recipe nano` means with --teacher: under 4M parameters, nearly all of them embeddings.
extends: tiny-taught
model:
  num_hidden_layers: 1
  head_width: 32
  intermediate_size: 256
