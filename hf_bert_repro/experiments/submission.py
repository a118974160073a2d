"""Write a submission for the GLUE leaderboard: predictions for each test set and for the diagnostic set AX."""

from collections.abc import Sequence
from pathlib import Path

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Data, HubSplit, Origin
from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import TASKS, Task, find_task
from hf_bert_repro.tasks.data.sources import find_sources
from hf_bert_repro.tasks.data.splits import Split, read_split
from hf_bert_repro.tasks.examples import Prediction

_SETS = ("CoLA", "SST-2", "MRPC", "STS-B", "QQP", "MNLI-m", "MNLI-mm", "QNLI", "RTE", "WNLI")
_NAMED_LABELS = ("mnli", "qnli", "rte")  # the leaderboard takes the other tasks' labels as 0 and 1


def read_test_sets(data: Data | None, settings: DataSettings) -> dict[str, Split]:
    """Read the eleven test sets of a GLUE folder or Hub data set, keyed by their file names in the submission."""
    sets = {}
    for stem in _SETS:
        task, split = find_task(stem.partition("-m")[0]), "test_mismatched" if stem == "MNLI-mm" else "test"
        if not (sources := find_sources(task, data, ("test",), file_is="train").get(split)):
            raise UserError(f"{data} has no test set for {stem}.tsv. To do without a submission, name the tasks.")
        sets[f"{stem}.tsv"] = read_split(task, split, sources, settings)
    return sets | {"AX.tsv": read_split(TASKS["mnli"], "diagnostic", [_diagnostic(data, sets["MNLI-m.tsv"])], settings)}


def submission_file(task: Task, predictions: Sequence[Prediction]) -> str:
    def cell(prediction: Prediction) -> object:
        """Return the row's prediction. The leaderboard wants one even for a text that the model cannot read."""
        if not task.labels:  # the leaderboard's one score runs from 0 to 5
            return f"{min(max(0.0, prediction['value'] or 0.0), 5.0):.3f}"
        label = prediction["label"] or task.labels[0]
        return label if task.name in _NAMED_LABELS else task.labels.index(label)

    return "index\tprediction\n" + "".join(f"{index}\t{cell(each)}\n" for index, each in enumerate(predictions))


def _diagnostic(data: Data | None, mnli: Split) -> Origin:
    if isinstance(source := mnli.sources[0], HubSplit):
        return source._replace(config="ax", split="test")
    top = Path(str(source)).parent.parent  # GLUE's own folder
    if found := [*top.glob("diagnostic/diagnostic.tsv"), *top.glob("ax/test*.parquet")]:
        return found[0]
    raise UserError(f"{data} has no diagnostic/diagnostic.tsv. To do without a submission, name the tasks.")
