# Section 5.3, with values from the grid of section A.3. The length leaves room for a sentence's neighbours.
training: {epochs: 4, batch_size: 16, max_length: 256}
optimizer: {lr: 5.0e-5, warmup: 0.1}
task: {document_context: true, calibrate: true}
data: {separate_copies: true}
