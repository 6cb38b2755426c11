"""Transforms that hold others, or do nothing."""

import itertools
from dataclasses import replace
from typing import Any

from .. import expr, ops
from .._errors import ConversionError
from .._graph import Expression
from . import mixing
from .registry import Conversion, converts, torchvision

# Each order is a branch of its own.
_MOST_ORDERED = 4


@converts(*torchvision("Compose"))
def compose(transform: Any, image: Conversion) -> Conversion:
    return image.through(*transform.transforms)


@converts("torch.nn.modules.container.Sequential")
def sequential(transform: Any, image: Conversion) -> Conversion:
    return image.through(*transform)


@converts(*torchvision("Identity", "ToPureTensor"), "torch.nn.modules.linear.Identity")
def nothing(transform: Any, image: Conversion) -> Conversion:
    return image


@converts(*torchvision("RandomApply"))
def random_apply(transform: Any, image: Conversion) -> Conversion:
    if mixed := mixing.choice_of(transform.transforms, image, when=expr.coin(transform.p)):
        return mixed
    return _one_of(image, [image, image.through(*transform.transforms)], expr.coin(transform.p))


@converts("open_clip.transform.color_jitter", "open_clip.transform.gray_scale")
def with_probability(transform: Any, image: Conversion) -> Conversion:
    return _one_of(image, [image, image.through(transform.transf)], expr.coin(transform.p))


@converts(*torchvision("RandomChoice"))
def random_choice(transform: Any, image: Conversion) -> Conversion:
    given = transform.p or [1] * len(transform.transforms)
    weights = [weight / sum(given) for weight in given]
    if mixed := mixing.choice_of(transform.transforms, image, weights):
        return mixed
    return _one_of(image, list(map(image.through, transform.transforms)), expr.weighted_index(*weights))


@converts(*torchvision("RandomOrder"))
def random_order(transform: Any, image: Conversion) -> Conversion:
    if len(transform.transforms) > _MOST_ORDERED:
        raise ConversionError(f"it holds over {_MOST_ORDERED} transforms; order fewer at random")
    return _one_of(image, [image.through(*order) for order in itertools.permutations(transform.transforms)])


def _one_of(before: Conversion, branches: list[Conversion], index: Expression | None = None) -> Conversion:
    if len({id(branch.tensor) for branch in branches}) > 1:
        branches = [branch.settle() for branch in branches]
    refusals = tuple(dict.fromkeys(refusal for branch in branches for refusal in branch.refusals))
    if refusals:
        return replace(before, refusals=refusals)
    if any(branch.soft_labels is not before.soft_labels for branch in branches):
        raise ConversionError("it would mix only some samples of a batch; take the mixing out of it")
    if len({(branch.tensor and branch.tensor.dtype, branch.channels) for branch in branches}) > 1:
        raise ConversionError("its results differ in type or channels; give all samples the same")
    return replace(branches[0], node=ops.one_of(*(branch.node for branch in branches), index=index))
