import numpy as np
import pytest
from scipy import stats

from hf_bert_repro.tasks.metrics.intervals import correlation_interval, macro_f1_interval, share_interval


@pytest.mark.parametrize(("right", "rows"), [(0, 5), (1, 1), (20, 20), (3, 10), (700, 1000)])
def test_right_or_wrong_rows_get_wilsons_interval(right, rows):
    expected = stats.binomtest(right, rows).proportion_ci(method="wilson")
    assert share_interval([True] * right + [False] * (rows - right)) == pytest.approx(tuple(expected), abs=1e-6)


def bootstrap(statistic, *columns):
    return tuple(stats.bootstrap(columns, statistic, paired=True, n_resamples=2000, random_state=0).confidence_interval)


def test_rows_of_unequal_weight_get_the_bootstraps_interval():
    chance = np.random.default_rng(0)
    possible = chance.integers(0, 12, 400)
    earned = chance.binomial(possible, chance.beta(2, 1, 400))
    expected = bootstrap(lambda got, most: got.sum() / most.sum(), earned, possible)
    assert share_interval(earned, possible) == pytest.approx(expected, abs=0.004)


def test_a_correlation_gets_fishers_interval_or_a_wider_one():
    chance = np.random.default_rng(0)
    x, noise = chance.uniform(size=(2, 400))
    assert correlation_interval(x, x + noise) == pytest.approx(stats.pearsonr(x, x + noise).confidence_interval())
    x = chance.normal(size=1000)
    y = x + 2 * x * chance.normal(size=1000)
    assert correlation_interval(x, y) == pytest.approx(bootstrap(lambda a, b: np.corrcoef(a, b)[0, 1], x, y), abs=0.015)
    assert correlation_interval([1, 2, 3], [1, 3, 2]) == (-1, 1)


@pytest.mark.parametrize(
    ("sizes", "recalls", "rows"),
    [
        ([99, 1], [0.999, 0.4], 100),
        ([99, 1], [0.98, 0.7], 1000),
        ([94, 3, 2, 1], [0.99, 0.7, 0.5, 0.3], 300),
        (np.arange(1, 31) ** -1.3, np.linspace(0.95, 0.3, 30), 500),
    ],
)
def test_the_interval_of_macro_f1_covers_the_true_value(sizes, recalls, rows):
    shares, recalls, count = np.divide(sizes, np.sum(sizes)), np.array(recalls), len(sizes)
    cells = np.outer(shares * (1 - recalls) / (1 - shares), shares)  # [true, predicted]
    np.fill_diagonal(cells, shares * recalls)
    truth = np.mean(2 * cells.diagonal() / (cells.sum(0) + cells.sum(1)))
    draws = np.random.default_rng(0).choice(count**2, (300, rows), p=cells.ravel())
    low, high = np.transpose(
        [macro_f1_interval((d % count).tolist(), (d // count).tolist(), range(count)) for d in draws]
    )
    assert np.mean((low <= truth) & (truth <= high)) > 0.91
    assert np.mean(high - low) < (0.5 if rows == 100 else 0.4)
