# Published scores, times 100: Devlin et al. (2018) for Base and Large, and google-research/bert for Tiny.
# `sweep` and `reproduce` show them beside their own. They go by set, task, metric and layers x width.
dev:
  mnli accuracy: {12x768: 84.4}
  qnli accuracy: {12x768: 88.4}
  mrpc accuracy: {12x768: 86.7}
  sst2 accuracy: {12x768: 92.7}
  squad exact_match: {12x768: 80.8, 24x1024: 84.1}
  squad f1: {12x768: 88.5, 24x1024: 90.9}
  squad_v2 exact_match: {24x1024: 78.7}
  squad_v2 f1: {24x1024: 81.9}
  swag accuracy: {12x768: 81.6, 24x1024: 86.6}
CoNLL-2003 dev:
  ner f1: {12x768: 96.4}
test:
  mnli accuracy: {2x128: 70.2, 12x768: 84.6, 24x1024: 86.7}
  mnli accuracy_mismatched: {2x128: 70.3, 12x768: 83.4, 24x1024: 85.9}
  qqp f1: {2x128: 62.2, 12x768: 71.2, 24x1024: 72.1}
  qnli accuracy: {2x128: 81.5, 12x768: 90.5, 24x1024: 92.7}
  sst2 accuracy: {2x128: 83.2, 12x768: 93.5, 24x1024: 94.9}
  cola matthews_correlation: {2x128: 0.0, 12x768: 52.1, 24x1024: 60.5}
  stsb spearmanr: {2x128: 73.6, 12x768: 85.8, 24x1024: 86.5}
  mrpc f1: {2x128: 81.1, 12x768: 88.9, 24x1024: 89.3}
  rte accuracy: {2x128: 57.2, 12x768: 66.4, 24x1024: 70.1}
