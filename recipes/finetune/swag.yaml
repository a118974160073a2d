# Section 4.4.
training: {epochs: 3, batch_size: 16, max_length: 128}
optimizer: {lr: 2.0e-5, warmup: 0.1}
task: {calibrate: true, long_text: auto}
data: {separate_copies: true}
