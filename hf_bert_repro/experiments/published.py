"""Look up the published scores in `recipes/published.yaml`, which are out of 100."""

from hf_bert_repro.locate import read_settings, shipped


def published(task: str, metric: str, *, layers: int, width: int) -> tuple[float, str] | None:
    """Return the score of Google's model of this size, and the set that it was taken on: dev where there is one."""
    for name, table in read_settings(shipped("recipes/published.yaml")).items():
        if (score := table.get(f"{task} {metric}", {}).get(f"{layers}x{width}")) is not None:
            return score, name
    return None
