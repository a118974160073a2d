# 2 layers of width 128.
# With no --steps, --epochs or --time-budget, the run's length is chosen to suit the corpus and the device.
model:
  num_hidden_layers: 2
  hidden_size: 128
  head_width: 32  # the local start gives two heads to neighbours, and tasks need others that see the whole text
  start: local
  dropout: null  # none, or 0.1 if the run repeats the corpus often
objective:
  mask_rate: 0.25
training:
  batch_size: 32
  max_length: 128
optimizer:
  name: muon
  lr: 2.0e-3
  pooler_share: 0.05  # at the full rate the pooler's tanh saturates, and NSP stays at chance
  betas: [0.9, 0.98]
  weight_decay: 0.1
  warmup: 0.03
