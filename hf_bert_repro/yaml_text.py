"""Parse YAML that anyone may have written."""

from collections import Counter
from functools import cache
from itertools import chain
from typing import Any

import yaml

_MOST_CHARACTERS = 1_000_000


def parse_yaml(text: str | bytes) -> Any:
    """Return the parsed document. Bad text raises `yaml.YAMLError`, and endless nesting `RecursionError`."""
    return yaml.load(text, _Loader)


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        """Refuse a document that is too large with its aliases written out: a few can stand for billions of values."""

        @cache
        def size(node: yaml.Node) -> int:
            if isinstance(node, yaml.ScalarNode):
                return 1 + len(node.value)
            return 1 + sum(map(size, chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value))

        if size(node) > _MOST_CHARACTERS:
            raise yaml.YAMLError(f"with aliases written out, it is over the limit of {_MOST_CHARACTERS:,} characters")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a repeated key. PyYAML would keep the last one, and so drop a whole section without a word."""
        names = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        for name, count in names.items():
            if count > 1:
                raise yaml.YAMLError(f"it has the key {name!r} twice")
        return super().construct_mapping(node, deep)
