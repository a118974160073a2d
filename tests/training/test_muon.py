import copy
import shutil

import torch

from hf_bert_repro.recipe.training import OptimizerSettings
from hf_bert_repro.training.muon import orthogonalise
from hf_bert_repro.training.optimizers import make_optimizer
from tests.support.training import assert_identical, make_model, saved_steps, train


def test_singular_values_are_levelled_and_directions_kept():
    torch.manual_seed(0)
    for shape in ((3, 16, 48), (3, 48, 16)):
        matrices = torch.randn(shape) * torch.tensor([1e-3, 1, 1e3])[:, None, None]
        left, _, right = torch.linalg.svd(matrices, full_matrices=False)
        levelled = left.mT @ orthogonalise(matrices) @ right.mT
        values = levelled.diagonal(dim1=1, dim2=2)
        assert 0.65 < values.min() < values.max() < 1.25
        torch.testing.assert_close(levelled, torch.diag_embed(values), atol=1e-3, rtol=0)


def test_steps_are_those_of_torch_s_muon_and_adamw():
    torch.manual_seed(0)
    model = make_model()
    start, oracle = copy.deepcopy(model), copy.deepcopy(model)
    matrices = [p for name, p in oracle.named_parameters() if ".encoder." in name and p.ndim == 2]
    rest = [p for p in oracle.parameters() if not any(p is matrix for matrix in matrices)]
    optimizers = [
        make_optimizer(model, OptimizerSettings(name="muon", lr=0.01, weight_decay=0.5)),
        torch.optim.Muon(  # twice the step, with the same decay
            matrices, lr=0.02, weight_decay=0.25, momentum=0.9, ns_steps=3, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW([p for p in rest if p.ndim > 1], lr=0.01, eps=1e-6, weight_decay=0.5),
        torch.optim.AdamW([p for p in rest if p.ndim == 1], lr=0.01, eps=1e-6, weight_decay=0),
    ]
    for _ in range(4):
        for ours, theirs in zip(model.parameters(), oracle.parameters(), strict=True):
            ours.grad = torch.randn_like(ours)
            theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for before, ours, theirs in zip(start.parameters(), model.parameters(), oracle.parameters(), strict=True):
        assert (ours - theirs).norm() < 0.04 * (theirs - before).norm()  # torch's rounds to bf16


def test_a_run_resumes_exactly(tmp_path):
    settings = {"optimizer": {"name": "muon"}, "save_every": 5, "keep_checkpoints": 3}
    expected, _ = train(tmp_path, **settings)
    assert saved_steps(tmp_path) == [5, 10, 12]
    shutil.rmtree(tmp_path / "checkpoints/step-12")
    seen = []
    assert_identical(train(tmp_path, {"seen": seen}, **settings)[0], expected)
    assert len(seen) == 2 * 7, "only the two steps after the checkpoint are taken again"
