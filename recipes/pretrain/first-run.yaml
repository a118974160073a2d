# What `bert-repro pretrain` runs with no corpus: about three minutes on two cores.
extends: tiny
corpus:
  vocab_size: 4096
model:
  head_width: 64
  dropout: 0.0
training:
  steps: 2000
  max_length: 64
