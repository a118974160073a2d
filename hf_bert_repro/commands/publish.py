"""`publish`: put a model folder on the Hub."""

from pathlib import Path
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.hub.publishing import publish_folder
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import validate
from hf_bert_repro.recipe.training import CardSettings


def publish(
    folder: StrPath,
    repo_id: str,
    *,
    private: bool = False,
    public: bool = False,
    dry_run: bool = False,
    license: str | None = None,
) -> dict[str, Any]:
    """Check that `folder` loads as stock BERT and with its own code, then upload it to `repo_id` in one commit.

    Weights, tokenizer, code, card, recipe, metrics and curves go; checkpoints, logs, predictions and data stay.
    A new repository is private unless `public` is set. One that exists keeps its visibility, and `private` refuses it
    if it is public.
    `license` is a Hub identifier such as "apache-2.0". Returns `repo_id`, `files`, `bytes`, `url` and `commit`; the
    last two are None after a dry run, which needs no token and no network. The folder is never changed.
    """
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise UserError(f"There is no folder {folder}. Name the folder that holds config.json and the weights.")
    license = validate(CardSettings, {"license": license}, origin="--license").license
    return publish_folder(path, repo_id, private=private, public=public, dry_run=dry_run, license=license)
