"""Predict with the two pre-training heads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from hf_bert_repro.batch import Arrays, Batch
from hf_bert_repro.errors import UserError
from hf_bert_repro.tasks.classes.head import ClassHead
from hf_bert_repro.tasks.encoding.decoder import Outputs, rounded, stitch
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head, Network, Tensor, inputs
from hf_bert_repro.tasks.examples import Prediction, Text

NEXT_SENTENCE_LABELS = ("is_next", "not_next")


@dataclass(frozen=True)
class MaskHead(Head):
    """The masked-LM head. Only here is [MASK] in a user's text a control token; [SEP] and the rest stay text."""

    model_class = "BertForMaskedLM"

    def encode(self, examples: Sequence[Text], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded = self._new_rows()
        if (mask := self.tokenizer.mask_token) is None:
            raise UserError("This model's tokenizer has no mask token, so there is nothing to fill in.")
        for number, example in enumerate(examples):
            first, *parts = example.text.split(mask)
            encodings = self._tokenise([first, *parts])
            ids, start, masks = next(encodings).ids, len(first), []
            for part, encoding in zip(parts, encodings, strict=True):
                masks.append((len(ids), start))
                ids += [self.tokenizer.mask_token_id, *encoding.ids]
                start += len(mask) + len(part)
            encoded.notes.append(masks)
            self._add_passage(encoded, number, ids)
        return encoded

    def outputs(self, model: Network, batch: Batch) -> dict[str, Tensor]:
        masked = batch["input_ids"] == self.tokenizer.mask_token_id  # [batch, length]
        hidden = model.get_submodule("bert")(**inputs(batch)).last_hidden_state
        # Some checkpoints pad the vocabulary with rows that no piece has.
        logits = model.get_submodule("cls.predictions")(hidden[masked])[:, : len(self.tokenizer)]
        best = logits.float().softmax(-1).topk(min(self.settings.task.top_k, logits.shape[-1]))
        result = {}
        for name, values in (("ids", best.indices), ("scores", best.values)):
            result[name] = values.new_zeros(*masked.shape, values.shape[-1])  # [batch, length, k]
            result[name][masked] = values
        return result

    def graph_outputs(self, batch: Arrays, outputs: Arrays) -> Arrays:
        masked = batch["input_ids"] == self.tokenizer.mask_token_id
        shares = softmax(outputs["logits"][masked][:, : len(self.tokenizer)], axis=1)  # [masks, vocabulary]
        best = np.argsort(-shares, axis=1)[:, : self.settings.task.top_k]
        result = {}
        for name, values in (("ids", best), ("scores", np.take_along_axis(shares, best, axis=1))):
            result[name] = np.zeros((*masked.shape, values.shape[1]), values.dtype)
            result[name][masked] = values
        return result

    def decode(self, examples: Sequence[Text], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        predictions = []
        for masks, rows in zip(encoded.notes, encoded.rows_by_owner(), strict=True):
            ids, scores = stitch(encoded, rows, outputs["ids"]), stitch(encoded, rows, outputs["scores"])
            filled = [self._fill(start, ids[piece], scores[piece]) for piece, start in masks]
            predictions.append({"masks": filled})
        return predictions

    def _fill(self, start: int, ids: np.ndarray, scores: np.ndarray) -> Prediction:
        tokens = self.tokenizer.convert_ids_to_tokens(ids.tolist())
        candidates = [{"token": token, "score": rounded(score)} for token, score in zip(tokens, scores, strict=True)]
        return {"start": start, "end": start + len(self.tokenizer.mask_token), "candidates": candidates}


@dataclass(frozen=True)
class NextSentenceHead(ClassHead):
    model_class = "BertForNextSentencePrediction"

    def wants_pairs(self) -> bool:
        return True

    def outputs(self, model: Network, batch: Batch) -> dict[str, Tensor]:
        # Not the model's own forward: with both heads, that would project every position onto the vocabulary.
        pooled = model.get_submodule("bert")(**inputs(batch)).pooler_output
        return {"logits": model.get_submodule("cls.seq_relationship")(pooled).float()}

    def graph_outputs(self, batch: Arrays, outputs: Arrays) -> Arrays:
        return {"logits": outputs.get("seq_relationship_logits", outputs["logits"])}
