"""List the usual names of columns, commonest first. They tell a header from data, and show each column's use."""

import re

TEXT = ("text", "content", "body", "document", "article", "文本", "正文", "内容", "內容")
PROSE = (*TEXT, "sentence", "review", "comment", "comment_text", "message", "tweet", "句子", "评论", "評論")
PAIRS = (
    ("text", "text_pair"),
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("sentence_a", "sentence_b"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("#1 String", "#2 String"),
)
WORDS = ("tokens", "words", "token", "word")
TAGS = ("ner_tags", "tags", "ner", "ner_tag", "labels", "tag", "label", "word_labels", "pos_tags", "upos")
SENTENCE_IDS = ("sentence_id", "sent_id", "sentence #", "sentence")
LABELS = ("class", "category", "target", "sentiment", "score", "rating", "标签", "標籤", "类别", "類別")
LABEL_WORDS = {
    *("label", "labels", "class", "category", "target", "sentiment", "intent", "topic", "emotion", "gold", "truth"),
    *("标签", "標籤", "类别", "類別", "分类", "分類", "意图", "意圖"),
}
HEADINGS = {
    "subject",
    "subjectline",
    "title",
    "headline",
    "summary",
    "shortdescription",
    "标题",
    "標題",
    "主题",
    "主旨",
}
ANNOTATORS = ("annotator", "annotator_id", "rater", "rater_id", "worker", "worker_id", "coder", "reviewer", "labeler")
IDS = ("id", "idx", "index", "uid", "guid", "Unnamed: 0")
BOOKKEEPING = ("annotator", "annotation_id", "lead_time", "created_at", "updated_at")  # in Label Studio's tables


def fold(name: str) -> str:
    """Return a column's name without case, spaces, hyphens or underscores."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def words_of(name: str) -> list[str]:
    """Return the words and numbers of a name such as `trueLabel_2`, in lower case."""
    return re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


TEXTUAL = {fold(name) for names in (PROSE, *PAIRS) for name in names}
COMMON = TEXTUAL.union(LABELS, map(fold, IDS), ("label", "labels", "context", "title", "abstract", "tokens", "tags"))
# These are words and labels too, so it takes two in a row to make a header.
FAMILIAR = COMMON.union(map(fold, (*WORDS, *TAGS, *SENTENCE_IDS, "pos", "lemma", "chunk")))
