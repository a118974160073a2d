"""Define the `search` command."""

import os
import sys
import textwrap
from typing import Annotated, Any

from typer import Argument, Option

import hf_bert_repro
from hf_bert_repro.cli.options import as_arguments, command, print_json, print_once
from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError


@command("encoding", "sheet", "allow_pickle", "device")
def search(
    model: Annotated[str, Option("--model", metavar="MODEL", help="A sentence encoder or its export.")],
    documents: Annotated[list[str], Option(metavar="DOCUMENTS...", help="Files, folders, globs or tables.")],
    words: Annotated[list[str] | None, Argument(metavar="QUERY...", help="Each query in quotes.")] = None,
    query: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A query, even if a file has that name. Repeatable.")
    ] = None,
    top_k: Annotated[int, Option(help="The most hits for each query.")] = 10,
    text_column: Annotated[str | None, Option(metavar="NAME", help="The column of the text, in a table.")] = None,
    batch_size: Annotated[int, Option(help="Passages that are encoded at a time.")] = 32,
    max_length: Annotated[int | None, Option(help="The most tokens in a passage. Default: the model's own.")] = None,
    precision: Annotated[str, Option(metavar="fp32|bf16|fp16", help="Of the encoder's arithmetic.")] = "fp32",
    **shared: Any,
) -> None:
    """Find the documents that answer a query.

    Fuses the encoder with BM25, and prints each hit's best passage with its place: as text on a terminal, and otherwise
    as a line of JSON for each hit. Vectors are cached, and only files that changed are read again.

    \b
    Example:
      bert-repro search --model runs/encoder --documents reports/ "Why did margins fall?"
    """
    arguments = as_arguments(locals(), text_column=[text_column])
    paths, queries = _paths_and_queries(arguments.pop("words") or [], arguments.pop("query") or [])
    arguments["documents"] = [*documents, *paths]
    for text, hits in zip(queries, hf_bert_repro.search(queries=queries, **arguments), strict=True):
        if not hits:
            notice(f"Nothing was found for {text!r}.")
        elif sys.stdout.isatty():
            print_once(f"\n{text}")
        for rank, hit in enumerate(hits, 1):
            if sys.stdout.isatty():
                print_once(_as_text(rank, dict(hit)))
            else:
                print_json({"query": text, "rank": rank, **hit})


def _paths_and_queries(words: list[str], queries: list[str]) -> tuple[list[str], list[str]]:
    """Tell the queries from the files to which a shell expands `--documents *.pdf`, since a flag takes one value."""
    paths = [word for word in words if os.path.exists(word)]  # noqa: PTH110 - pathlib's raises for a long query
    queries = [*queries, *(word for word in words if word not in paths)]
    if not queries and paths and paths[-1].isalnum():  # a one-word query that is also a folder's name
        queries = [paths.pop()]
    if not queries:
        raise UserError('There is no query. Add one in quotes, as in: search --model MODEL --documents PATH "a query".')
    return paths, queries


def _as_text(rank: int, hit: dict[str, Any]) -> str:
    place = [f"{hit['file']}, id {hit['id']}" if "file" in hit else hit["id"]]
    if "page" in hit:
        place.append(f"page {hit['page']}")
    place.append(f"characters {hit['start']:,} to {hit['end']:,}")
    passage = textwrap.fill(" ".join(hit["text"].split()), 110, initial_indent="    ", subsequent_indent="    ")
    return f"\n{rank:2}. {', '.join(place)} (score {hit['score']:.2f})\n{passage}"
