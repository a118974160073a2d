# Section 4.2, with the lengths of Google's code.
training: {epochs: 3, batch_size: 32, max_length: 384}
optimizer: {lr: 5.0e-5, warmup: 0.1}
task: {window_step: 128, max_question_length: 64, max_answer_length: 30}
data: {separate_copies: true}
