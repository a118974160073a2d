"""Define the commands that move a model out to ONNX or the Hub, or in from TensorFlow."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hf_bert_repro
from hf_bert_repro.cli.options import as_arguments, command, print_json


@command("COLUMNS", "allow_pickle", "device")
def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A model folder or a Hub id.")],
    output: Annotated[Path, Option(metavar="DIR", help="The new folder.")],
    int8: Annotated[
        bool, Option("--int8", help="A quarter of the size, and faster; a few predictions change.")
    ] = False,
    data: Annotated[
        str | None, Option(metavar="FILE", help="Compare the export with its source on these rows.")
    ] = None,
    **shared: Any,
) -> None:
    """Write a model as ONNX, for fast predictions without torch.

    Prints its size, its speed and, with --data, the change in score. The folder is a model for predict, evaluate and
    publish, or, for an encoder, for embed. Needs `pip install onnxruntime`.

    \b
    Example:
      bert-repro export runs/reviews --int8 --data held_out.csv --output runs/reviews-int8
    """
    print_json(hf_bert_repro.export(**as_arguments(locals())))


@command()
def publish(
    folder: Annotated[Path, Argument(metavar="DIR", help="A model folder.")],
    repo_id: Annotated[str, Argument(metavar="REPO_ID", help="The repository, as owner/name. Created if need be.")],
    private: Annotated[bool, Option("--private", help="Refuse a repository that exists and is public.")] = False,
    public: Annotated[bool, Option("--public", help="Make a new repository public. Default: private.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the folder and list its files; upload nothing.")] = False,
    license: Annotated[str | None, Option(help="The licence for the card, such as apache-2.0.")] = None,
) -> None:
    """Check a model and upload it to the Hugging Face Hub.

    Weights, tokenizer, code, card, recipe and curves go in one commit. Checkpoints, predictions and data stay here.
    A new repository is private unless --public is given; one that exists keeps its visibility.

    \b
    Example:
      bert-repro publish runs/reviews my-name/review-bert
    """
    print_json(hf_bert_repro.publish(folder, repo_id, private=private, public=public, dry_run=dry_run, license=license))


@command()
def convert(
    checkpoint: Annotated[
        Path, Argument(metavar="TF_CHECKPOINT", help="A folder with bert_config.json, vocab.txt and bert_model.ckpt.")
    ],
    output: Annotated[Path, Option(help="The new model folder.")],
    cased: Annotated[
        bool | None, Option("--cased/--uncased", help="Whether text keeps its case. Default: by the vocabulary.")
    ] = None,
) -> None:
    """Import one of Google's original TensorFlow checkpoints.

    Needs `pip install tensorflow`.

    \b
    Example:
      bert-repro convert uncased_L-12_H-768_A-12 --output bert-base
    """
    print_json(hf_bert_repro.convert(checkpoint, output=output, cased=cased))
