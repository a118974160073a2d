"""Parse lists and mappings that were saved in a cell of text."""

import ast
import json
import re
from typing import Any

_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?"""
_NUMPY_LIST = re.compile(rf"\[(?:\s*+(?:{_ITEM}))*+\s*\]")


def structure_of(value: Any) -> Any:
    """Undo what saving a list or a dict in a CSV cell did to it. Anything else is returned as it is."""
    if isinstance(value, str) and value.strip()[:1] + value.strip()[-1:] in ("[]", "{}"):
        for parse in (json.loads, _python_literal):
            try:
                return parse(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


def _python_literal(text: str) -> Any:
    if _NUMPY_LIST.fullmatch(text):  # pandas saves an array as ['a' 'b'], which Python would read as ['ab']
        return [ast.literal_eval(item) for item in re.findall(_ITEM, text)]
    return ast.literal_eval(text)
