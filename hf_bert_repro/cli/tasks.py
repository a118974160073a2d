"""Define the commands that fine-tune a model, score it and use it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hf_bert_repro
from hf_bert_repro.cli.options import as_arguments, command, parse_numbers, print_json
from hf_bert_repro.tasks.catalogue import TASKS

_NAMES = ", ".join(TASKS)
Task = Annotated[str, Argument(metavar="TASK", help=f"One of {_NAMES}.", autocompletion=lambda: list(TASKS))]
AnyTask = Annotated[
    str, Argument(metavar="TASK", help=f"One of {_NAMES}, pretrain.", autocompletion=lambda: [*TASKS, "pretrain"])
]
Model = Annotated[str, Option(help="A model folder or a Hub id.")]
NullThreshold = Annotated[
    float | None, Option(help="Give no answer where the null score leads by more than this. Default: the model's own.")
]
SplitName = Annotated[str, Option(help="Of a folder or a Hub data set: train, validation or test.")]
Labels = Annotated[str | None, Option(metavar="A,B,...", help="The data's names for the model's outputs.")]
RowsAtOnce = Annotated[int, Option("--batch-size", help="Rows in one pass through the model.")]
WindowLength = Annotated[
    int | None, Option("--max-length", help="The most tokens in a window. Default: as in fine-tuning.")
]
PrecisionName = Annotated[
    str, Option(metavar="auto|fp32|tf32|bf16|fp16", help="auto is fp32 on a CPU, and bf16 or fp16 on a GPU.")
]


@command("FILES", "output", "recipe", "COLUMNS", "TRAINING", "REPORTING", "device", "allow_pickle", "overrides")
def finetune(
    task: Task,
    model: Model,
    keep_best: Annotated[bool, Option("--keep-best", help="End with the weights that scored best.")] = False,
    **shared: Any,
) -> None:
    """Train a model that you choose on your labels, or on a benchmark.

    Prints the validation scores. The output is a model folder, and the predictions go to OUTPUT-private.

    \b
    Examples:
      bert-repro finetune classify --model google-bert/bert-base-uncased --train reviews.csv --output runs/reviews
      bert-repro finetune mrpc --model runs/my-bert --data glue/MRPC
    """
    print_json(hf_bert_repro.finetune(**as_arguments(locals())).metrics)


@command("data", "COLUMNS", "allow_pickle", "device")
def evaluate(
    task: Annotated[
        str,
        Argument(
            metavar="TASK",
            help=f"One of {_NAMES}, pretrain, search.",
            autocompletion=lambda: [*TASKS, "pretrain", "search"],
        ),
    ],
    model: Annotated[
        list[str] | None, Option(help="A model folder or a Hub id. Give it twice to compare two models.")
    ] = None,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Score this file, in place of a model.")] = None,
    split: Annotated[
        str | None, Option(help="Of a folder or a Hub data set: train, validation (the default) or test (search's).")
    ] = None,
    documents: Annotated[
        list[str] | None, Option(metavar="PATH", help="For search: the documents that a table names. Repeatable.")
    ] = None,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keep the predictions, or the rows on which two models differ. Resumes."),
    ] = None,
    labels: Labels = None,
    null_threshold: NullThreshold = None,
    batch_size: RowsAtOnce = 32,
    max_length: WindowLength = None,
    precision: PrecisionName = "auto",
    **shared: Any,
) -> None:
    """Score a model or a file of predictions, or compare two models.

    Prints one JSON object. Under torchrun or accelerate launch, the processes share the work.

    \b
    Examples:
      bert-repro evaluate classify --model runs/reviews --data new_reviews.csv
      bert-repro evaluate classify --model runs/old --model runs/new --data new_reviews.csv --output changes.csv
      bert-repro evaluate squad --predictions predictions.json --data dev-v1.1.json
      bert-repro evaluate search --model runs/encoder --data nfcorpus/
    """
    arguments = as_arguments(locals(), labels=_names(labels), documents=documents or None)
    print_json(hf_bert_repro.evaluate(**arguments))


@command("text_column", "pair_column", "encoding", "sheet", "allow_pickle", "device")
def predict(
    model: Model,
    texts: Annotated[list[str] | None, Argument(metavar="TEXT", help="Texts, each on its own.")] = None,
    input: Annotated[
        str | None, Option(metavar="FILE", help="A text a line (- for stdin), or a file in a task's format.")
    ] = None,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the rows with their predictions: .csv, .tsv, .xlsx, .parquet or .jsonl."),
    ] = None,
    pair: Annotated[str | None, Option(help="A second text to go with each TEXT.")] = None,
    question: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A question about --context. Repeatable.")
    ] = None,
    context: Annotated[str | None, Option(help="The text that holds the answer.")] = None,
    choices: Annotated[
        list[str] | None, Option("--choice", metavar="TEXT", help="A choice to follow TEXT. Repeatable.")
    ] = None,
    top_k: Annotated[
        int | None, Option(help="Labels to rank. Or candidates for a mask or an answer, by default 5.")
    ] = None,
    null_threshold: NullThreshold = None,
    batch_size: RowsAtOnce = 32,
    max_length: WindowLength = None,
    precision: PrecisionName = "auto",
    **shared: Any,
) -> None:
    """Label text, answer questions, find entities or fill masks.

    The model's head decides which. Prints a line of JSON for each input, in order. With --output, the same command
    resumes if it is stopped.

    \b
    Examples:
      bert-repro predict --model runs/reviews "Worth every cent"
      bert-repro predict --model runs/reviews --input tickets.xlsx --output labelled.xlsx
      bert-repro predict --model runs/my-bert "Paris is the [MASK] of France."
      bert-repro predict --model runs/squad --question "Who wrote it?" --context "Ada wrote it in 1843."
    """
    arguments = as_arguments(locals(), texts=texts or None, question=question or None)
    if input is None and output is None:  # so there is nothing to stream, and a few texts load a model the quick way
        for result in hf_bert_repro.predict(**arguments):
            print_json(result)
        return
    loading = ("model", "top_k", "null_threshold", "batch_size", "max_length", "allow_pickle", "precision", "device")
    predictor = hf_bert_repro.Predictor(**{name: arguments.pop(name) for name in loading})
    del arguments["output"]
    for result in predictor(**arguments) if output is None else [predictor.write(output, **arguments)]:
        print_json(result)


@command("text_column", "encoding", "sheet", "allow_pickle", "device")
def embed(
    model: Model,
    input: Annotated[
        str,
        Option(metavar="PATH", help="A text a line (- for stdin), a table, CoNLL columns or a folder of documents."),
    ],
    output: Annotated[Path, Option(metavar="FILE", help="Ends in .npy, .parquet or .jsonl.")],
    layers: Annotated[str, Option(metavar="N,N,...", help="0 is the embeddings, and -1 the last layer.")] = "-1",
    combine: Annotated[str, Option(metavar="concat|sum|mean", help="How several layers become one vector.")] = "concat",
    pooling: Annotated[
        str | None,
        Option(metavar="mean|cls|word|piece", help="A vector a text, word or piece. Default: its own, or mean."),
    ] = None,
    passages: Annotated[
        bool, Option("--passages", help="A vector for each passage of a document, with its place.")
    ] = False,
    prompt: Annotated[
        str | None, Option(metavar="query|document", help="Apply a sentence encoder's prompt for such texts.")
    ] = None,
    batch_size: RowsAtOnce = 32,
    max_length: Annotated[int | None, Option(help="The most tokens in a window. Default: as in training.")] = None,
    precision: PrecisionName = "fp32",
    **shared: Any,
) -> None:
    """Turn texts or words into vectors.

    A sentence-transformers model gives that library's vectors, unless --pooling or other --layers are given. The same
    command resumes.

    \b
    Examples:
      bert-repro embed --model runs/my-bert --input texts.txt --output texts.npy
      bert-repro embed --model sentence-transformers/all-MiniLM-L6-v2 --input reports/ --passages --output a.parquet
      bert-repro embed --model runs/my-bert --input eng.train --output words.parquet --pooling word --layers -4,-3,-2,-1
    """
    arguments = as_arguments(locals(), layers=parse_numbers(layers, int, "--layers takes numbers such as -4,-3,-2,-1"))
    print_json(hf_bert_repro.embed(**arguments))


@command("COLUMNS", "layout")
def inspect(
    task: AnyTask,
    path: Annotated[str, Argument(metavar="PATH", help="A file, a folder or a Hub data set.")],
    rows: Annotated[bool, Option("--rows", help="Print each example in place of the summary.")] = False,
    **shared: Any,
) -> None:
    """Show how your file is read, and check every row.

    Prints a line of JSON for each split: its format, columns, counts and labels.

    \b
    Example:
      bert-repro inspect classify reviews.csv --rows
    """
    for line in hf_bert_repro.inspect(**as_arguments(locals())):
        print_json(line)


@command("COLUMNS", "allow_pickle", "device")
def audit(
    task: Task,
    model: Model,
    data: Annotated[str, Option(metavar="PATH|HUB_ID", help="Labelled rows. They may be the model's training file.")],
    output: Annotated[Path, Option(metavar="DIR", help="For audit.html and its CSV files.")],
    train: Annotated[
        str | None, Option(metavar="FILE", help="The model's training data, for the baselines to learn from.")
    ] = None,
    split: SplitName = "validation",
    labels: Labels = None,
    batch_size: RowsAtOnce = 32,
    max_length: WindowLength = None,
    **shared: Any,
) -> None:
    """Find what is wrong with a model, and with the labels.

    Writes one page with scores, confusions, calibration and suspect labels, and prints the scores.

    \b
    Examples:
      bert-repro audit classify --model runs/reviews --data new_reviews.csv --output runs/reviews-audit
      bert-repro audit classify --model runs/reviews --data reviews.csv --output runs/label-audit
    """
    print_json(hf_bert_repro.audit(**as_arguments(locals(), labels=_names(labels))))


def _names(labels: str | None) -> list[str] | None:
    return [name.strip() for name in labels.split(",")] if labels else None
