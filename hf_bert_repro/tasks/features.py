"""The paper's feature-based approach (section 5.3): hidden states as vectors."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from hf_bert_repro.batch import Batch
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.head import Head, Network, Outputs, Tensor, inputs, stitch
from hf_bert_repro.tasks.words import word_spans

Pooling = Literal["mean", "cls", "word", "piece"]
Combine = Literal["concat", "sum", "mean"]


class FeatureHead(Head):
    """Only real pieces are read, so a text has the same vectors in any batch."""

    model_class = "BertModel"

    def __init__(
        self, tokenizer: Any, settings: HeadSettings, layers: Sequence[int], combine: Combine, pooling: Pooling
    ) -> None:
        super().__init__(tokenizer, settings)
        self.layers, self.combine, self.pooling = layers, combine, pooling

    def check(self, example: Example) -> None:
        if example.text_pair is not None:
            raise UserError("embed takes single texts, not pairs. Choose one column with --text-column.")

    def encode(self, examples: Sequence[Example], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded = self.new_rows()
        for number, example in enumerate(examples):
            ids, spans, text = self._pieces(example)
            encoded.notes.append((text, spans, ids))
            self.add_passage(encoded, number, ids)
        return encoded

    def outputs(self, model: Network, batch: Batch) -> dict[str, Tensor]:
        import torch

        states = model(**inputs(batch), output_hidden_states=True).hidden_states
        chosen = [states[layer].float() for layer in self.layers]  # each [batch, length, width]
        if self.combine == "concat":
            return {"states": torch.cat(chosen, dim=-1)}
        return {"states": torch.stack(chosen).sum(0) / (len(chosen) if self.combine == "mean" else 1)}

    def decode(self, examples: Sequence[Example], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        states = outputs["states"]
        features: list[Prediction] = []
        for (text, spans, ids), rows in zip(encoded.notes, encoded.rows_by_owner(), strict=True):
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

    def _pieces(self, example: Example) -> tuple[list[int], dict[int, tuple[int, int]], str]:
        """The ids, the place in the text of each piece that gives a vector, and the text."""
        words = example.words()
        text = example.text if words is None else " ".join(words)
        if words is not None and self.pooling == "word":
            ids: list[int] = []
            spans, start = {}, 0
            for word, encoding in zip(words, self.tokenise(words), strict=True):
                spans[len(ids)] = start, start + len(word)
                ids += encoding.ids or [self.unknown]
                start += len(word) + 1
            return ids, spans, text
        encoding = next(self.tokenise([text], offsets=True))
        spans = word_spans(text, encoding) if self.pooling == "word" else dict(enumerate(encoding.offsets))
        return encoding.ids, spans, text
