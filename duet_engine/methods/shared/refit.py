"""Fitting class rows to fixed features: a task's own, and draws from Gaussians that stand for earlier tasks'."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from duet_engine.detectors.base import Batch, Detector, Outputs

STANDS_OUT = -4.0  # the logit above which a prediction is more than background
# Predictions kept of each image and class layer, besides those on objects.
_MOST_HARD = 100
_EASY = 8
_SAME_OBJECT = 0.5  # IoU
_LEAST_IMAGES = 3  # statistics of fewer would describe single images
_DRAWS = 300  # from each Gaussian
_ITERATIONS = 30
_BIAS_PULL = 0.1  # beside a weight's, on features of unit variance
_CURVATURE = 0.01  # of a sampled prediction's cross-entropy, roughly; it only speeds the fit up


class Rows(NamedTuple):
    """Some of the predictions that one class layer made."""

    features: Tensor
    targets: Tensor
    weights: Tensor  # how many predictions each stands for
    groups: Tensor  # class c's objects are group c, its near misses group classes + c, and background is last
    images: Tensor


class Gaussians(NamedTuple):
    """One for each group of `Rows`."""

    counts: Tensor
    means: Tensor
    covariances: Tensor


def joined(parts: list[Rows]) -> Rows:
    return Rows(*map(torch.cat, zip(*parts, strict=True)))


def on_objects(boxes: Tensor, batch: Batch) -> Tensor:
    """Which predicted boxes lie on a labelled object."""
    return (box_iou(boxes, batch.boxes) > _SAME_OBJECT).any(2)


@torch.no_grad()
def sample_rows(detector: Detector, outputs: Outputs, batch: Batch, own: Tensor, first: int) -> dict[str, Rows]:
    """Every prediction that matters and a few of the rest, by class layer. `first` numbers the batch's first image.

    The classes `own` get the loss's targets. Others may be present and unlabelled, so they keep their scores,
    except on labelled objects.
    """
    classes = len(detector.classes)
    targets = detector.targets(outputs, batch)
    target, label = targets.max(2)
    logit, guess = outputs.logits.max(2)
    elsewhere = (target == 0) & ~on_objects(detector.boxes(outputs), batch)
    targets = targets + detector.scores(outputs.logits) * (elsewhere[..., None] & ~own)

    found = {}
    start = 0
    for layer, features in outputs.features.items():
        count = features.shape[1]
        part = slice(start, start + count)
        start += count
        bar = logit[:, part].topk(min(_MOST_HARD, count)).values[:, -1:].clamp(min=STANDS_OUT)
        is_object = target[:, part] > 0
        is_hard = logit[:, part] >= bar
        easy_share = min(_EASY / count, 1)
        kept = is_object | is_hard | (torch.rand_like(logit[:, part]) < easy_share)

        background = 2 * classes
        groups = torch.where(is_hard, classes + guess[:, part], background)
        groups = torch.where(is_object, label[:, part], groups)[kept]
        weights = torch.where(groups == background, 1 / easy_share, 1)
        images = first + kept.nonzero()[:, 0]
        found[layer] = Rows(features[kept].float(), targets[:, part][kept], weights, groups, images)
    return found


def gaussians(rows: Rows) -> Gaussians:
    """Of each group that was seen in enough images."""
    width = rows.features.shape[1]
    groups = [
        group for group in rows.groups.unique() if len(rows.images[rows.groups == group].unique()) >= _LEAST_IMAGES
    ]
    found = Gaussians(
        counts=rows.features.new_zeros(len(groups)),
        means=rows.features.new_zeros(len(groups), width),
        covariances=rows.features.new_zeros(len(groups), width, width),
    )
    for place, group in enumerate(groups):
        members = rows.groups == group
        found.counts[place] = rows.weights[members].sum()
        found.means[place] = rows.features[members].mean(0)
        found.covariances[place] = rows.features[members].T.cov(correction=0)
    return found


def draw(stored: Gaussians) -> tuple[Tensor, Tensor]:
    """Features, and how many predictions each stands for."""
    variances, directions = torch.linalg.eigh(stored.covariances.cpu().double())
    spreads = variances.clamp(min=0).sqrt().float()
    noise = torch.randn(len(spreads), _DRAWS, spreads.shape[1]) * spreads[:, None]
    features = stored.means.cpu()[:, None] + noise @ directions.float().mT
    weights = (stored.counts.cpu() / _DRAWS).repeat_interleave(_DRAWS)
    return features.flatten(0, 1), weights


def refit(
    detector: Detector, layer: str, features: Tensor, targets: Tensor, weights: Tensor, free: Tensor, pull: float
) -> None:
    """Move the rows `free` of a class layer to the least weighted cross-entropy.

    A penalty of `pull` times their squared change, on features of unit variance, holds them near where they are.
    """
    rows = free.nonzero()[:, 0]
    with torch.no_grad():
        logits = detector.classify(layer, features)
        inputs = functional.pad(features, (0, 1), value=1)  # the last column is the bias's
        variance = features.var(0, correction=0).mean().clamp(min=1e-12)
        pulls = pull * functional.pad(variance.expand(features.shape[1]), (0, 1), value=_BIAS_PULL)
        whitening = _whitening(_CURVATURE * inputs.T @ inputs + pulls.diag())
        whitened = inputs @ whitening.T
    # L-BFGS works on the change in whitened coordinates, where few iterations suffice.
    change = features.new_zeros(len(rows), inputs.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([change], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        fit = detector.score_loss(logits.index_add(1, rows, whitened @ change.T), targets) @ weights
        total = fit + (pulls * (change @ whitening).square()).sum()
        total.backward()
        return total

    optimiser.step(objective)
    with torch.no_grad():
        moved = change @ whitening
        weight, bias = detector.net.get_submodule(layer).parameters()
        weight[rows] += moved[:, :-1].view(-1, *weight.shape[1:])
        bias[rows] += moved[:, -1]


def _whitening(curvature: Tensor) -> Tensor:
    """A matrix W for which W `curvature` W' is the identity."""
    values, vectors = torch.linalg.eigh(curvature.cpu().double())
    scales = values.clamp(min=1e-9 * float(values.max())).rsqrt()
    return (vectors * scales).T.float().to(curvature.device)
