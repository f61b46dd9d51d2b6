"""The paper's sequences and studies. The user gives the folders."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from duet_engine.errors import UserError, unknown
from duet_engine.places import resource
from duet_engine.yamlfile import read_yaml

Document = dict[str, Any]


@dataclass(frozen=True)
class Preset:
    name: str
    about: str
    tasks: list[Document]
    domains: dict[str, Document]

    def document(self, folders: Mapping[str, Any]) -> Document:
        for name in folders:
            if name not in self.domains:
                raise UserError(f"{self.name}: {unknown('domain', name, self.domains)}")
        if missing := [name for name in self.domains if name not in folders]:
            raise UserError(f"{self.name} needs the folder of {' and '.join(missing)}, as in {missing[0]}=DIR")
        domains = {name: {"path": folders[name], **extra} for name, extra in self.domains.items()}
        return {
            "name": self.name,
            "domains": domains,
            "tasks": self.tasks,
            "methods": ["finetune", "lwf", "erd", "duet"],
        }


@cache
def sequences() -> dict[str, Preset]:
    stored = read_yaml(resource("presets/sequences.yaml"))
    presets = {}
    for name, item in stored["sequences"].items():
        classes = stored["classes"][item["classes"]]
        tasks = [
            {"domain": domain, "classes": classes[int(first) - 1 : int(last)]} for domain, first, last in item["tasks"]
        ]
        path = " → ".join(f"{domain} [{first}:{last}]" for domain, first, last in item["tasks"])
        domains = {task["domain"]: stored["domains"].get(task["domain"], {}) for task in tasks}
        presets[name] = Preset(name, f"{path}; {item['source']}", tasks, domains)
    return presets


@cache
def studies() -> dict[str, Document]:
    """Lists of methods, each with an `about`, that fit any sequence."""
    return read_yaml(resource("presets/studies.yaml"))


def with_study(document: Document, study: str) -> Document:
    if study not in studies():
        raise UserError(unknown("study", study, studies()))
    return document | {"name": f"{document['name']}-{study}", "methods": studies()[study]["methods"]}
