"""Convert between tag schemes. IOB1, IOB2, BIOES and their variants all come down to (type, start, stop)."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

OUTSIDE = "O"
UNKNOWN = "-"  # among entity tags, spaCy's mark for a word that nobody annotated: it is neither trained nor scored
_PREFIXED = re.compile(r"([BIESLUM])(?:[-_](.+))?")
_SPELLINGS = {"L": "E", "U": "S", "M": "I"}  # BILOU, and the BMES of Chinese corpora
_ANY_CASE = re.compile(r"(?P<prefix>[BIESLUMbieslum])(?:[-_](?P<type>.+))?")
_SUFFIXED = re.compile(r"(?P<type>.+)[-_](?P<prefix>[BIESLUMbieslum])")
_NOTHING = {"o", "0", "-", "_", "other", "others", "out", "outside", "none", "null", "no", "na", "n/a"}


class Entity(NamedTuple):
    type: str
    start: int
    stop: int


def has_prefix(tag: str) -> bool:
    return _PREFIXED.fullmatch(tag) is not None


def is_entity_tag(tag: str) -> bool:
    return tag in (OUTSIDE, "B", "I") or (has_prefix(tag) and len(tag) > 1)


def usual_spellings(counts: Counter[str]) -> dict[str, str]:
    """Map tags such as b-per, PER-B and OTHER to their usual spellings.

    The whole set must agree on where the prefix is, since S-B could be read either way.
    """
    spellings = {}
    commonest = max(counts, key=counts.__getitem__, default="")
    outside = OUTSIDE if OUTSIDE in counts else commonest if commonest.lower() in _NOTHING else None
    if outside is None:  # in short queries, most words can be in entities
        outside = next((tag for tag in counts if tag.lower() in _NOTHING), None)
    others = [tag for tag in counts if tag != outside and (tag != UNKNOWN or outside != OUTSIDE)]
    for pattern in (_ANY_CASE, _SUFFIXED):
        parts = {tag: match for tag in others if (match := pattern.fullmatch(tag))}
        if len(parts) == len(others) and any(match["prefix"] in "BIbi" for match in parts.values()):
            spellings = {tag: "-".join(filter(None, [m["prefix"].upper(), m["type"]])) for tag, m in parts.items()}
            break
    if outside and (spellings or (outside == commonest and not any(map(str.isdecimal, others)))):
        spellings[outside] = OUTSIDE
    return {tag: usual for tag, usual in spellings.items() if tag != usual.replace("-", "_", 1) and tag != usual}


def marks_entities(tags: Collection[str]) -> bool:
    """Return whether a tag set marks spans. Otherwise, as with parts of speech, each word's tag stands alone."""
    return OUTSIDE in tags or all(map(has_prefix, tags)) or any(tag.startswith(("B-", "I-")) for tag in tags)


@lru_cache(maxsize=4096)
def split_tag(tag: str) -> tuple[str, str]:
    """Return a tag's prefix (B, I, E, S or O) and its type. A bare type, as in the IO scheme, continues an entity."""
    if tag in (OUTSIDE, UNKNOWN):
        return OUTSIDE, ""
    if match := _PREFIXED.fullmatch(tag):
        return _SPELLINGS.get(match[1], match[1]), match[2] or "_"
    return "I", tag


def find_entities(tags: Sequence[str]) -> list[Entity]:
    """Read tags as the CoNLL script does: an I- tag with nothing to continue starts an entity, and is no error."""
    entities: list[Entity] = []
    open_type = None
    for position, tag in enumerate(tags):
        prefix, kind = split_tag(tag)
        if prefix in "IE" and kind == open_type:
            entities[-1] = entities[-1]._replace(stop=position + 1)
        elif prefix != OUTSIDE:
            entities.append(Entity(kind, position, position + 1))
        open_type = kind if prefix in "BI" else None
    return entities


def to_iob2(tags: Sequence[str]) -> list[str]:
    """Convert tags to IOB2. Models are trained in that scheme, because the tools that load them expect it."""
    result = [UNKNOWN if tag == UNKNOWN else OUTSIDE for tag in tags]
    for kind, start, stop in find_entities(tags):
        result[start:stop] = [f"B-{kind}"] + [f"I-{kind}"] * (stop - start - 1)
    return result


def continued(tag: str) -> str:
    """Return the tag of a further part of the same word."""
    prefix, kind = split_tag(tag)
    return tag if prefix == OUTSIDE else f"I-{kind}"


def entity_types(tags: Iterable[str]) -> list[str]:
    return sorted({split_tag(tag)[1] for tag in tags if tag not in (OUTSIDE, UNKNOWN)})
