# `classify` and `regress`, with values from the grid of section A.3. Padding costs nothing, so the length is generous.
training: {epochs: 3, batch_size: 16, max_length: 256}
optimizer: {lr: 3.0e-5, warmup: 0.1}
task: {calibrate: true, long_text: auto, add_emoji: true}
data: {separate_copies: true, macro_f1_if_skewed: true}
