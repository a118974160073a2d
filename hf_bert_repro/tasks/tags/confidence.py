"""Say how likely an entity is to be right as a whole: its type and both its ends."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, log_expit, logit

from hf_bert_repro.tasks.tags.schemes import Entity

_FEWEST_ENTITIES = 10
_SUREST = 1 - 1e-6
_PULL = 1.0  # towards taking the least sure word's probability as it is, which decides where few entities are wrong


def least_sure(shares: Sequence[float], entity: Entity) -> float:
    """Return the log-odds of the least sure tag in an entity or beside it, since its neighbours settle its ends."""
    _, first, stop = entity
    return float(logit(min(_SUREST, *shares[max(0, first - 1) : stop + 1])))


def entity_score(log_odds: float, calibration: tuple[float, float]) -> float:
    slope, intercept = calibration
    return float(expit(slope * log_odds + intercept))


def fit_calibration(log_odds: Sequence[float], is_right: Sequence[bool]) -> tuple[float, float]:
    """Return the slope and the intercept of Platt's scaling. The slope stays positive, so the ranking is kept."""
    from scipy.optimize import minimize

    if len(log_odds) < _FEWEST_ENTITIES:
        return 1.0, 0.0
    values, signs = np.array(log_odds), np.where(is_right, 1, -1)

    def loss(line: np.ndarray) -> float:
        return _PULL * np.square(line - (1, 0)).sum() / 2 - log_expit(signs * (line[0] * values + line[1])).sum()

    slope, intercept = minimize(loss, (1, 0), bounds=((0.05, None), (None, None))).x.round(4).tolist()
    return slope, intercept
