"""Making and shuffling task sequences."""

import random
from collections.abc import Sequence
from typing import Any

from duet_engine.errors import UserError, unknown

Tasks = list[dict[str, Any]]
SHUFFLES = {"classes": "classes between tasks", "domains": "domains between tasks", "tasks": "whole tasks"}


def split_classes(classes: Sequence[str], domains: Sequence[str], count: int) -> Tasks:
    """`count` tasks of near equal size, taking the domains in turn."""
    if not domains or not 1 <= count <= len(classes):
        raise UserError(f"{len(classes)} classes cannot be split into {count} tasks")
    edges = [-(-len(classes) * part // count) for part in range(count + 1)]
    return [
        {"domain": domains[part % len(domains)], "classes": list(classes[edges[part] : edges[part + 1]])}
        for part in range(count)
    ]


def shuffled(tasks: Tasks, what: str, seed: int) -> Tasks:
    """A seeded permutation of one of `SHUFFLES`. Tasks keep their sizes."""
    if what not in SHUFFLES:
        raise UserError(unknown("shuffle", what, SHUFFLES))
    rng = random.Random(seed)
    if what == "classes":
        pool = [name for task in tasks for name in task["classes"]]
        drawn = iter(rng.sample(pool, len(pool)))
        return [task | {"classes": [next(drawn) for _ in task["classes"]]} for task in tasks]
    order = rng.sample(tasks, len(tasks))
    return (
        order
        if what == "tasks"
        else [task | {"domain": other["domain"]} for task, other in zip(tasks, order, strict=True)]
    )
