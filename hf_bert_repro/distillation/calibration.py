"""Calibrate a student by its teacher, where too few labelled rows are held out to do so.

The teacher's probabilities are calibrated on all its folds. A student's are sharpened by corrected labels, and
flattened by word dropout and by a short run, so they may be far off in either direction.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hf_bert_repro.inference.running import Inference
from hf_bert_repro.tasks.encoding.calibration import Calibrated, likeliest_temperature
from hf_bert_repro.tasks.encoding.distillation_targets import SoftLabel
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.examples import Example

_FEWEST_READ, _MOST_READ, _TOKENS = 30, 500, 8000


def calibrated_by_teacher(examples: Sequence[Example], soft_labels: Sequence[SoftLabel], student: Inference) -> Head:
    """Return the student's head, with the temperature under which the teacher's labels are likeliest.

    It reads the first of the examples, which are those that the student has not learnt, if there are any.
    """
    tokens = np.cumsum([example.rough_tokens for example in examples[:_MOST_READ]])
    examples, head = examples[: max(_FEWEST_READ, int(tokens.searchsorted(_TOKENS)))], student.head
    assert isinstance(head, Calibrated)
    rows = head.encode(examples)
    logits = np.array(list(head.logits(examples, rows, student.outputs(rows))))  # [examples, classes]
    expected = (logits * np.concatenate(soft_labels[: len(examples)])).sum(axis=1).mean()
    return replace(head, temperature=likeliest_temperature(logits, expected))
