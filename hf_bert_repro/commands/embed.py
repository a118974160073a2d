"""`embed`: a model's hidden states as vectors, for use as fixed features."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import replacing
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data, local_origin
from hf_bert_repro.locate import StrPath
from hf_bert_repro.model import BertModel
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.runs.folder import claim_file
from hf_bert_repro.runs.inference import BATCH_SIZE, Inference, StoredModel, in_chunks
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.features import Combine, FeatureHead, Pooling
from hf_bert_repro.tasks.inputs import Item, as_items, from_items, read_inputs
from hf_bert_repro.tasks.predictions import with_id
from hf_bert_repro.tasks.reading import Reading
from hf_bert_repro.tasks.vector_files import WRITERS
from hf_bert_repro.training.runtime import Runtime

_CHUNK_VALUES = 50_000_000  # about 200 MB of hidden states at a time, if every character is a piece


def embed(
    model: StrPath,
    texts: Item | Iterable[Item] | None = None,
    *,
    input: Data | None = None,
    output: StrPath | None = None,
    layers: int | Sequence[int] = (-1,),
    combine: Combine = "concat",
    pooling: Pooling = "mean",
    text_column: str | None = None,
    encoding: str | None = None,
    batch_size: int = BATCH_SIZE,
    max_length: int | None = None,
    allow_pickle: bool = False,
) -> Any:
    """Vectors for `texts`, or for `input`, a file or a table. Layer 0 is the embeddings, and -1 is the last layer.

    With `mean` or `cls` pooling, returns an array with a row for each text. With `word` (its first piece) or `piece`,
    returns for each text its `tokens`, their character `offsets` and their `vectors`. With `output` (.npy, .parquet or
    .jsonl), streams them to that file instead, and returns a summary.
    """
    if (texts is None) == (input is None):
        raise UserError("Give either texts or --input FILE.")
    for flag, value, allowed in (("--pooling", pooling, get_args(Pooling)), ("--combine", combine, get_args(Combine))):
        if value not in allowed:
            raise UserError(f"{flag} takes {', '.join(allowed)}, but got {value!r}.")
    if output is not None and Path(output).suffix.lower() not in WRITERS:
        raise UserError(f"--output must end in one of {', '.join(WRITERS)}, but is {output}.")
    target = None if output is None else claim_file(output, [] if input is None else [local_origin(input)])
    task = TASKS["ner"]  # its inputs are plain text, or split words
    if input is not None:
        given = DataFlags(text_column, encoding=encoding).settings()
        examples = read_inputs(input, Reading(task, given, labelled=False))
    else:
        examples = from_items(as_items(texts), task)

    stored = StoredModel(model, allow_pickle)
    settings, network = stored.settings(None, max_length), stored.network(BertModel)
    depth, layers = network.config.num_hidden_layers, [layers] if isinstance(layers, int) else list(layers)
    if not layers or not all(-depth - 1 <= layer <= depth for layer in layers):
        raise UserError(f"--layers takes numbers from 0 (the embeddings) to {depth}, or from -1 (the last) backwards.")
    if pooling == "cls" and network.left_to_right:
        raise UserError(f"{model} reads from left to right, so [CLS] is the same for every text. Use --pooling mean.")
    head = FeatureHead(stored.tokenizer(), settings, layers, combine, pooling)
    inference = Inference(network, head, Runtime(precision="fp32"), batch_size)
    width = network.config.hidden_size * (len(layers) if combine == "concat" else 1)
    counts = {"examples": 0, "vectors": 0}

    def features() -> Iterator[Prediction]:
        for chunk in in_chunks(examples, _CHUNK_VALUES // max(width, 256)):
            for example in chunk:
                head.check(example)
            for feature in map(with_id, chunk, inference.run(chunk)):
                counts["examples"] += 1
                counts["vectors"] += len(feature.get("vectors", [None]))
                yield feature

    by_token = pooling in ("word", "piece")
    if target is None:
        found = list(features())
        return found if by_token else np.array([each["vector"] for each in found], np.float32).reshape(-1, width)
    if not inference.runtime.is_main:
        list(features())  # every process takes its share of each batch
    else:
        with replacing(target) as draft:
            sizes = WRITERS[target.suffix.lower()](draft, features(), width, by_token)
        if sizes is not None:
            with replacing(target.with_suffix(".offsets.npy")) as draft, draft.open("wb") as file:
                np.save(file, np.cumsum([0, *sizes]))
    return {"output": printable(target), **counts, "width": width}
