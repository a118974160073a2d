# For --from MODEL, where that has a width of 256 or less. Such a model has far more to learn than to forget.
extends: continue
objective:
  mask_rate: 0.25
optimizer:
  name: muon
  lr: 1.0e-3
  pooler_share: 0.1
  warmup: 0.03
