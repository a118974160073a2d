"""Stream data sets from the Hub. `datasets` 4 and later run no code from a data set."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import digest

from .arrow import arrow_records, cause_of, class_names
from .base import NumberedTable

CONVERTED = "refs/convert/parquet"  # the branch on which the Hub keeps its own copy of a data set


class HubSplit(NamedTuple):
    hub_id: str
    config: str | None
    split: str  # empty where the user named none
    revision: str | None = None

    @property
    def repository(self) -> str:
        return "@".join(filter(None, [self.hub_id, self.revision]))

    def __str__(self) -> str:
        return ":".join(filter(None, [self.repository, self.config, self.split]))


class HubTable(NumberedTable):
    format = "hub"

    def __init__(self, origin: HubSplit) -> None:
        import datasets

        hub_id, config, split, _ = origin
        super().__init__(f"{origin.repository} ({', '.join(filter(None, [config, split]))})")
        with _asking_hub(self.name, hub_id):
            if origin.revision == CONVERTED:
                builder = datasets.load_dataset_builder(hub_id, revision=CONVERTED, data_files=_converted(origin))
            else:
                builder = datasets.load_dataset_builder(hub_id, config, **_revision(origin))
            splits = builder.as_streaming_dataset()
            if split not in splits:
                raise UserError(f"{hub_id} has no split {split!r}. It has: {', '.join(map(str, splits))}.")
            self._hub_id, self._stream = hub_id, splits[split]
            features = self._stream.features
            self.columns = list(features or next(iter(self._stream), ()))
            self.class_names = class_names(features.to_dict()) if features else {}
            files = (builder.config.data_files or {}).get(split, [])
        # On the Hub, each file's address holds the commit that it belongs to.
        self.fingerprint = digest([self.name, *map(str, files)])

    def _records(self, columns: list[str]) -> Iterator[dict[str, Any]]:
        with _asking_hub(self.name, self._hub_id):
            yield from arrow_records(self._stream, columns)


def hub_splits(origin: HubSplit) -> list[str]:
    import datasets

    with _asking_hub(origin.repository, origin.hub_id):
        if origin.revision == CONVERTED:
            return list(_converted(origin))
        return datasets.get_dataset_split_names(origin.hub_id, origin.config, **_revision(origin))


def _revision(origin: HubSplit) -> dict[str, str]:
    return {"revision": origin.revision} if origin.revision else {}


def _converted(origin: HubSplit) -> dict[str, list[str]]:
    """Return each split's files from the folders CONFIG/SPLIT/. By itself, `datasets` would mix the configs."""
    from huggingface_hub import list_repo_files

    configs: dict[str, dict[str, list[str]]] = {}
    for file in sorted(list_repo_files(origin.hub_id, repo_type="dataset", revision=CONVERTED)):
        if file.endswith(".parquet") and file.count("/") > 1:
            config, split, *_ = file.split("/")
            # The Hub converts only the first 5 GB. Such a split keeps its mark, as partial_train.
            configs.setdefault(config, {}).setdefault(split.replace("-", "_"), []).append(file)
    config = origin.config or (next(iter(configs)) if len(configs) == 1 else "default")
    if config not in configs:
        raise UserError(
            f"{origin.repository} has the configs {', '.join(configs)}. Name one, as {origin.repository}:CONFIG."
        )
    return configs[config]


@contextmanager
def _asking_hub(name: str, hub_id: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # from datasets, the Hub client, fsspec, Arrow or an HTTP library
        if str(error).startswith("Config name is missing"):
            choices = cause_of(error).partition("Example")[0]
            raise UserError(f"{name}: {choices}Name it as owner/name:config.") from None
        if str(error).startswith("Dataset scripts are no longer supported"):
            raise UserError(
                f"{hub_id} is made by a loading script, and code from a data set is never run. "
                f"The Hub keeps a Parquet copy of most such data sets: name it as {hub_id}@{CONVERTED}."
            ) from None
        raise UserError(
            f"{name} is not on disk, and could not be read from the Hub as a data set ({cause_of(error)}). "
            "Check the name and the connection; for a private data set, run `hf auth login`."
        ) from error
