"""The colours of methods and of classes."""

from collections.abc import Sequence

# Okabe and Ito's palette, then Tol's; every one shows on both light and dark.
COLOURS = (
    "#E69F00",
    "#2B8CD6",
    "#009E73",
    "#CC79A7",
    "#D55E00",
    "#56B4E9",
    "#999933",
    "#8C6BD6",
    "#44AA99",
    "#CC6677",
    "#8D8D8D",
    "#B5651D",
    "#AA4499",
    "#6699A8",
)
_USUAL = {"finetune": 0, "duet": 1, "duet-plus": 2, "lwf": 3, "erd": 4, "joint": 10}


def colours(labels: Sequence[str]) -> dict[str, str]:
    """One colour a method. The common methods keep theirs in every experiment."""
    free = [colour for place, colour in enumerate(COLOURS) if place not in {_USUAL.get(label) for label in labels}]
    others = [label for label in labels if label not in _USUAL]
    return {
        label: COLOURS[_USUAL[label]] if label in _USUAL else free[others.index(label) % len(free)] for label in labels
    }
