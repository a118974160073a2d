# How `distill` trains a student of width 192 or less. For a wider one, the rate falls as the width to the power 1.5.
# The run covers its examples 15 times, in 600 steps or more, unless the time budget ends it sooner.
training: {epochs: 15, batch_size: 32, eval_every: 0}
optimizer: {lr: 1.0e-3, warmup: 0.05}
task: {document_context: false, calibrate: true}
data: {separate_copies: true, macro_f1_if_skewed: true, combine: true, augment: true, extract_documents: true}
