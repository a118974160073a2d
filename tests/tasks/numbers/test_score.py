import numpy as np
import pytest

from hf_bert_repro.tasks.numbers import score_values


def test_value_scores():
    scores = score_values([1, 2, 9], [1, 2, 3])
    assert scores == pytest.approx(
        {"pearson": np.corrcoef([1, 2, 9], [1, 2, 3])[0, 1], "spearmanr": 1, "mse": 12, "mae": 2}
    )
    assert score_values([2, 2, 2], [1, 2, 3])["pearson"] == 0
