# Section 4.1. The paper picks the best of 5e-5, 4e-5, 3e-5 and 2e-5 on each dev set.
training: {epochs: 3, batch_size: 32, max_length: 128}
optimizer: {lr: 3.0e-5, warmup: 0.1}
task: {calibrate: true}
data: {separate_copies: true}
