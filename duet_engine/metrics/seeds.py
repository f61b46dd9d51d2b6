"""Spread over seeds, and paired differences between methods."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple


class Spread(NamedTuple):
    mean: float
    std: float | None  # the sample standard deviation; None for one seed
    seeds: int


class Difference(NamedTuple):
    mean: float
    margin: float | None  # half the 95% confidence interval; None for one pair
    seeds: int


def spread(values: Sequence[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    return Spread(fmean(known), stdev(known) if len(known) > 1 else None, len(known)) if known else None


def paired_difference(a: Mapping[int, float | None], b: Mapping[int, float | None]) -> Difference | None:
    """a - b over the seeds that both have, with Student's t interval."""
    pairs = [(value, b.get(seed)) for seed, value in a.items()]
    found = spread([first - second for first, second in pairs if first is not None and second is not None])
    if found is None or found.std is None:
        return found and Difference(found.mean, None, 1)
    from scipy.special import stdtrit  # slow to import, and only this needs it

    return Difference(found.mean, float(stdtrit(found.seeds - 1, 0.975)) * found.std / found.seeds**0.5, found.seeds)
