"""One line about an experiment, cheap enough to make for a whole workspace."""

from typing import NamedTuple

from duet_engine.store.record import Record, Status
from duet_engine.store.workspace import Workspace


class Overview(NamedTuple):
    name: str
    status: Status
    done: int
    stages: int
    changed: float


def overview(workspace: Workspace, record: Record) -> Overview:
    stages = record.plan().stages if record.plan_file.exists() else {}
    done = sum(workspace.stage(stage).summary(whole=False) is not None for stage in stages)
    return Overview(record.name, record.status(), done, len(stages), record.status_file.stat().st_mtime)
