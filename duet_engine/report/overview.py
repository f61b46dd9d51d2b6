"""One line about an experiment, cheap enough to make for a whole workspace."""

from dataclasses import replace
from typing import NamedTuple

from duet_engine.errors import UserError
from duet_engine.store.record import Record, Status
from duet_engine.store.workspace import Workspace


class Overview(NamedTuple):
    name: str
    status: Status
    done: int
    stages: int
    changed: float


def overview(workspace: Workspace, record: Record) -> Overview:
    status, stages = record.status(), {}
    try:
        stages = record.plan().stages if record.plan_file.exists() else {}
    except UserError as error:  # one damaged experiment must not hide the others
        status = status if status.live else replace(status, state="failed", message=f"{error}. Run it again.")
    done = sum(workspace.stage(stage).summary(whole=False) is not None for stage in stages)
    return Overview(record.name, status, done, len(stages), record.status_file.stat().st_mtime)
