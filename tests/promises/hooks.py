"""Watch and steady a command through torch alone, so that any release can be run in the same way."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook


@contextmanager
def counting_steps(after_step=lambda count: None):
    """Yield a list that gains an item at each training step, and call `after_step` with its length."""
    steps, depth = [], 0

    def enter(*_):
        nonlocal depth
        depth += 1

    def leave(optimizer, *_):
        nonlocal depth
        depth -= 1
        if depth == 0 and not isinstance(optimizer, torch.optim.LBFGS):  # Muon calls AdamW, and LBFGS fits a new head
            steps.append(type(optimizer).__name__)
            after_step(len(steps))

    with register_optimizer_step_pre_hook(enter), register_optimizer_step_post_hook(leave):
        yield steps


def without_int8():
    """Keep teachers in fp32. Only some processors run them in int8, which would change what their students learn."""
    return patch("torch.cpu._is_vnni_supported", return_value=False)
