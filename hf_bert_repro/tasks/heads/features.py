"""The paper's feature-based approach (section 5.3): hidden states as vectors."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch

from hf_bert_repro.batch import Batch
from hf_bert_repro.recipe.finetune import ModelSettings
from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.examples import Prediction, Sentence, Text
from hf_bert_repro.tasks.heads.base import Head, Outputs, inputs, stitch, word_spans

if TYPE_CHECKING:
    from transformers import BertTokenizer

Pooling = Literal["mean", "cls", "word", "piece"]
Combine = Literal["concat", "sum", "mean"]


class FeatureHead(Head):
    """Only real pieces are read, so a text has the same vectors in any batch."""

    model_class = "BertModel"

    def __init__(
        self,
        tokenizer: "BertTokenizer",
        settings: ModelSettings,
        *,
        layers: Sequence[int],
        combine: Combine,
        pooling: Pooling,
    ) -> None:
        super().__init__(tokenizer, settings)
        self.layers, self.combine, self.pooling = layers, combine, pooling

    def encode(self, examples: Sequence[Text | Sentence], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded = self.new_rows()
        for number, example in enumerate(examples):
            ids, spans, text = self._pieces(example)
            encoded.layout.append((text, spans, ids))
            self.add_passage(encoded, number, ids)
        return encoded

    def outputs(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        states = model(**inputs(batch), output_hidden_states=True).hidden_states
        chosen = [states[layer].float() for layer in self.layers]  # each [batch, length, width]
        if self.combine == "concat":
            return {"states": torch.cat(chosen, dim=-1)}
        return {"states": torch.stack(chosen).sum(0) / (len(chosen) if self.combine == "mean" else 1)}

    def decode(self, examples: Sequence[Text | Sentence], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        states = outputs["states"]
        features: list[Prediction] = []
        for (text, spans, ids), rows in zip(encoded.layout, encoded.rows_by_owner(), strict=True):
            if self.pooling == "cls":
                features.append({"vector": np.mean([states[row][0] for row in rows], axis=0)})
            elif self.pooling == "mean":  # with [CLS] and [SEP], as sentence-transformers takes it
                last = encoded.windows[rows[-1]]
                ends = states[rows[0]][0] + states[rows[-1]][1 + last.stop - last.start]
                features.append({"vector": (stitch(encoded, rows, states).sum(axis=0) + ends) / (len(ids) + 2)})
            else:
                words = [text[start:end] for start, end in spans.values()]
                features.append(
                    {
                        "tokens": words if self.pooling == "word" else self.tokenizer.convert_ids_to_tokens(ids),
                        "offsets": [list(span) for span in spans.values()],
                        "vectors": stitch(encoded, rows, states)[list(spans)],
                    }
                )
        return features

    def _pieces(self, example: Text | Sentence) -> tuple[list[int], dict[int, tuple[int, int]], str]:
        """The ids, the place in the text of each piece that gives a vector, and the text."""
        if isinstance(example, Sentence) and self.pooling == "word":
            ids: list[int] = []
            spans, start = {}, 0
            for word, encoding in zip(example.tokens, self.tokenise(example.tokens), strict=True):
                spans[len(ids)] = start, start + len(word)
                ids += encoding.ids or [self.tokenizer.unk_token_id]
                start += len(word) + 1
            return ids, spans, " ".join(example.tokens)
        text = example.text if isinstance(example, Text) else " ".join(example.tokens)
        encoding = next(self.tokenise([text], offsets=True))
        spans = word_spans(text, encoding) if self.pooling == "word" else dict(enumerate(encoding.offsets))
        return encoding.ids, spans, text
