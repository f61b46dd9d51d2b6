"""YAML as plain data. Every scalar stays text, so a class called `no` or `007` keeps its name."""

from pathlib import Path
from typing import Any

import yaml

from duet_engine.errors import UserError
from duet_engine.files import read_bytes

MAX_BYTES = 4 * 1024**2
MAX_VALUES = 200_000
MAX_DEPTH = 32


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        root = yaml.compose(read_bytes(path, MAX_BYTES), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        raise UserError(f"{path}, line {mark.line + 1 if mark else 1}: not valid YAML: {cause}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML text; save it as UTF-8 ({str(error).splitlines()[0]})") from None
    except RecursionError:
        raise UserError(f"{path}: nested more than {MAX_DEPTH} deep") from None
    if not isinstance(root, yaml.MappingNode):
        raise UserError(f"{path}: expected lines of `key: value`")
    return _Reader(path).plain(root, 0)


class _Reader:
    """Counts values as it expands them, since aliases can multiply a small file."""

    def __init__(self, path: Path) -> None:
        self.path, self.count = path, 0

    def plain(self, node: yaml.Node, depth: int) -> Any:
        self.count += 1
        if depth > MAX_DEPTH or self.count > MAX_VALUES:
            raise UserError(f"{self.path}: nested more than {MAX_DEPTH} deep, or more than {MAX_VALUES} values")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(item, depth + 1) for item in node.value]
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, item in node.value:
            where = f"{self.path}, line {key.start_mark.line + 1}"
            value = self.plain(item, depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise UserError(f"{where}: a key must be a name")
            if key.value in own:
                raise UserError(f"{where}: '{key.value}' is given twice")
            if key.tag.endswith(":merge") and isinstance(value, dict):
                inherited |= value
            else:
                own[key.value] = value
        return inherited | own
