import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score

from hf_bert_repro.tasks.classes.thresholds import choose_thresholds
from hf_bert_repro.tasks.encoding.calibration import fit_temperature


@pytest.mark.parametrize("temperature", [0.2, 3.0])
def test_the_temperature_that_drew_the_labels_is_found(temperature):
    chance = np.random.default_rng(0)
    logits = [2 * chance.normal(size=chance.integers(2, 6)) for _ in range(3000)]
    examples = [(temperature * own[None], [chance.choice(len(own), p=softmax(own))]) for own in logits]
    unknown = [(np.array([[99.0, 0.0]]), [-100])]
    assert fit_temperature(examples + unknown) == pytest.approx(temperature, rel=0.06)


def test_rows_without_a_mistake_give_the_rule_of_succession():
    logits = np.array([[0.3, 0.0]])
    assert softmax(logits / fit_temperature([(logits, [0])] * 28))[0, 0] == pytest.approx(29 / 30, abs=1e-4)


def test_thresholds_beat_every_single_one_and_rare_labels_share_theirs():
    chance = np.random.default_rng(0)
    holds = chance.random((400, 4)) < [0.4, 0.3, 0.02, 0.0]
    logits = 2 * holds + chance.normal(size=holds.shape) + [0, -3, -2, -2]
    thresholds = choose_thresholds(logits, holds)
    single = max(f1_score(holds, logits >= cut, average="micro") for cut in np.linspace(-4, 3, 30))
    assert f1_score(holds, expit(logits) >= thresholds, average="micro") > single + 0.03
    assert thresholds[0] > thresholds[1] != thresholds[2] == thresholds[3]
    assert choose_thresholds(np.array([[2.0, -1.0], [-3.0, 4.0]]), np.eye(2, dtype=bool)) == (0.5, 0.5)
