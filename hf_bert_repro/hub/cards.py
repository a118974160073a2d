"""Write a model's README.md from what its folder records: config.json and, after a run, run.json and recipe.yaml."""

import hashlib
import re
import shlex
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import yaml
from huggingface_hub import EvalResult, ModelCardData

from hf_bert_repro.checkpoint.export.record import ExportRecord
from hf_bert_repro.checkpoint.trained_length import LENGTH_KEY
from hf_bert_repro.console import notice, some
from hf_bert_repro.hub.contents import CARD_FILE, public_recipe
from hf_bert_repro.hub.scores import Table, describe_scores
from hf_bert_repro.io.disk import write_text
from hf_bert_repro.locate import is_bert, is_export, read_settings, shipped
from hf_bert_repro.recipe.base import validate
from hf_bert_repro.recipe.training import CardSettings
from hf_bert_repro.record import RunRecord

LOCAL_MODEL_LINE = 'model_id = "."  # the model\'s folder'
"""Publishing points this line of the usage snippet at the repository."""


class Listing(NamedTuple):
    """The way in which a kind of checkpoint is loaded, and the way in which the Hub files it."""

    auto_class: str
    pipeline_tag: str | None
    usage: str  # a template in model_cards/templates/usage/


LISTINGS = {
    "BertModel": Listing("AutoModel", "feature-extraction", "features"),
    "BertForPreTraining": Listing("AutoModelForPreTraining", "fill-mask", "fill_mask"),
    "BertForMaskedLM": Listing("AutoModelForMaskedLM", "fill-mask", "fill_mask"),
    "BertForNextSentencePrediction": Listing("AutoModelForNextSentencePrediction", None, "next_sentence"),
    "BertForSequenceClassification": Listing("AutoModelForSequenceClassification", "text-classification", "classify"),
    "BertForTokenClassification": Listing("AutoModelForTokenClassification", "token-classification", "tag"),
    "BertForQuestionAnswering": Listing("AutoModelForQuestionAnswering", "question-answering", "answer"),
    "BertForMultipleChoice": Listing("AutoModelForMultipleChoice", "multiple-choice", "choose"),
}

_STAMP = "\n<!-- Written by hf_bert_repro, which leaves an edited card alone. {} -->\n"


def write_card(folder: Path) -> None:
    """Write README.md, unless somebody has edited the one that is there."""
    if not is_bert(folder):  # the tuned teacher of `adapt` may not be, and the card describes a BERT
        return
    path = folder / CARD_FILE
    if path.exists():
        old = path.read_text(encoding="utf-8", errors="replace")
        if old.strip() and old != _stamped(old.rpartition("\n<!--")[0]):
            notice(f"Kept {path}, which has been edited. Delete it to have it written again.")
            return
    write_text(path, _stamped(render_card(folder)))


def render_card(folder: Path) -> str:
    """Return the card's text. What the folder does not record is left out, not guessed."""
    config = read_settings(folder / "config.json")
    record = RunRecord.load(folder)
    recipe = public_recipe(folder)
    architecture = (config.get("architectures") or ["BertModel"])[0]
    head = LISTINGS.get(architecture, LISTINGS["BertModel"])
    settings = validate(CardSettings, recipe.get("card") or {}, origin=str(folder / "recipe.yaml"))
    labels = config.get("id2label") or {}
    regression = config.get("problem_type") == "regression" or len(labels) == 1
    has_labels = head.usage in ("classify", "tag") and not regression
    name = f"BERT-L{config.get('num_hidden_layers', 12)}-H{config.get('hidden_size', 768)}"
    if record:
        name += f"-{record.task}"
    variant = config.get("bert_variant") or {}
    if variant.get("left_to_right") and head.usage == "fill_mask":
        head = head._replace(pipeline_tag="text-generation")
    if record and record.task == "search":
        head = head._replace(pipeline_tag="sentence-similarity", usage="search")
    export = ExportRecord.load(folder) if is_export(folder) else None
    # The run's scores are the source's, so the Hub must not list them as the export's. Nor are a search's scores
    # the encoder's own, since they include BM25.
    listed = record.model_copy(update={"metrics": {}}) if record and (export or head.usage == "search") else record
    metadata = _metadata(name, head, listed, settings)
    if export:
        name += f"-onnx-{export.precision}"
        metadata.library_name, metadata.tags = "onnx", [*(metadata.tags or ()), "onnx"]
    return _template().render(
        metadata=metadata.to_yaml(line_break="\n"),
        name=name,
        config=config,
        architecture=architecture,
        head=head,
        variant=variant,
        labels=[labels[key] for key in sorted(labels, key=int)] if has_labels else [],
        regression=regression,
        pairs=config.get("finetuning", {}).get("data", {}).get("pair_column") is not None,
        languages=metadata.language or [],
        run=record,
        scores=describe_scores(record.metrics) if record else None,
        export=export,
        trained_length=config.get(LENGTH_KEY),
        recipe=recipe,
        has_curves=(folder / "curves.png").is_file(),
        model_line=LOCAL_MODEL_LINE,
    )


def _metadata(name: str, head: Listing, record: RunRecord | None, settings: CardSettings) -> ModelCardData:
    known: dict[str, Any] = {"language": list(settings.language)}
    if record:
        # Sizes, the baseline and tuned thresholds are not scores. Those by label, such as f1/PER, stay in the text.
        scores = {
            key: round(value, 4)
            for key, value in record.metrics.items()
            if not re.fullmatch(r"examples.*|agreement|unigram_loss|.*_thresh|.*/.*", key)
        }
        data_name = _one_line(some(record.data.names)) or "unnamed"
        results = [
            EvalResult(
                task_type=head.pipeline_tag or "text-classification",
                dataset_type=record.data.hub_ids[0] if len(record.data.hub_ids) == 1 else "custom",
                dataset_name=data_name,
                dataset_config=record.task if record.data.hub_ids == ["nyu-mll/glue"] else None,
                dataset_split="validation",
                metric_type=_one_line(key),
                metric_value=value,
            )
            for key, value in scores.items()
        ]
        known.update(
            language=list(settings.language) or record.data.languages,
            base_model=record.base_model if record.base_model_on_hub else None,
            datasets=record.data.hub_ids,
            model_name=name if results else None,
            eval_results=results,
        )
    return ModelCardData(
        library_name="sentence-transformers" if head.usage == "search" else "transformers",
        pipeline_tag=head.pipeline_tag,
        license=settings.license,
        tags=["bert", "hf_bert_repro"],
        **{key: value for key, value in known.items() if value},
    )


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("model_cards/templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(
        text=_text,
        some=some,
        fenced=_fenced,
        figure=_figure,
        table=_table,
        duration=_duration,
        shell=shlex.join,
        yaml=lambda value: yaml.safe_dump(value, sort_keys=False, allow_unicode=True),
    )
    return templates.get_template("card.md")


def _one_line(value: object) -> str:
    """Spell out line breaks and other characters that do not print."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(value))


def _text(value: object) -> str:
    """Return users' text as a code span, in which markup means nothing. A table cell could not hold it safely."""
    text = _one_line(value) or " "
    ticks = "`" * (_longest_ticks(text) + 1)
    space = " " if text.strip() and (text[0] in "` " or text[-1] in "` ") else ""
    return f"{ticks}{space}{text}{space}{ticks}"


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _table(rows: Table) -> str:
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:.4f}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _stamped(card: str) -> str:
    return card + _STAMP.format(hashlib.sha256(card.encode()).hexdigest()[:12])
