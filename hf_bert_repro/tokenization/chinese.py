"""Find the words of Chinese with rjieba, if it is installed. BERT itself makes each character a token."""

import re
from collections.abc import Callable

HAN_RANGES = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df"  # BERT isolates all of these
HAN = re.compile(f"[{HAN_RANGES}]")
HAN_RUN = re.compile(f"[{HAN_RANGES}]+")
INSTALL_SEGMENTER = "Install the segmenter with `pip install rjieba`."


def segmenter() -> Callable[[str], list[str]] | None:
    """Return a function that cuts text into words which join up to that text, or None if rjieba is missing."""
    try:
        import rjieba
    except ImportError:
        return None
    return rjieba.cut
