"""Work that is planned in steps and rows, with time as a cap. The same plan gives the same weights."""

import math
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

Revision = tuple[NonNegativeInt, PositiveInt]
"""A pair (step, total) records that the run's length was changed to `total` steps after `step`."""


class Workload(BaseModel):
    """The amount of one stage's work that fitted in its time."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    rows: NonNegativeInt | None = None  # the rows that the teacher read or labelled
    steps: tuple[Revision, ...] = ()  # empty if the stage took all the steps of its recipe
    folds: tuple[PositiveInt, PositiveInt] | None = None  # of cross-validation after the first, and the steps of each
    size: str | None = None  # of a student that was chosen to suit the machine


@dataclass(frozen=True)
class Budget:
    """A stage follows `workload` for as long as it stays within `slack` times its time limit.

    With no workload, the stage does as much as fits in the limit.
    """

    workload: Workload | None = None
    slack: float = 1.0

    @classmethod
    def exactly(cls, workload: Workload) -> "Budget":
        """Return a budget that repeats a workload, however long that takes."""
        return cls(workload, math.inf)

    @property
    def is_exact(self) -> bool:
        return self.slack == math.inf

    @property
    def rows(self) -> int | None:
        return self.workload.rows if self.workload else None
