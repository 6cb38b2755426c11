"""MixUp and CutMix, which their libraries apply to whole batches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .. import expr, ops
from .._errors import ConversionError
from .._graph import Expression
from .registry import Conversion, converts, name_of

_ALPHAS = {
    "torchvision.transforms.v2.MixUp": "mixup_alpha",
    "torchvision.transforms.v2.CutMix": "cutmix_alpha",
}


def _mixed(image: Conversion, classes: int | None, smoothing: float = 0, **args: Any) -> Conversion:
    if image.tensor is None:
        raise ConversionError("its input is a PIL image; put it last")
    if classes is None:
        raise ConversionError("it does not know the number of classes; give num_classes")
    if image.soft_labels:
        raise ConversionError("the samples are mixed already; choose between the two with RandomChoice")
    soft_labels = {"classes": classes, "smoothing": smoothing}
    return replace(image.settle().then_move(ops.mix, **args), soft_labels=soft_labels)


def choice_of(
    transforms: Sequence[Any],
    image: Conversion,
    weights: Sequence[float] = (1,),
    when: Expression | None = None,
) -> Conversion | None:
    """One step for a MixUp, a CutMix, or a choice between the two. None if they are anything else."""
    names = [_ALPHAS.get(name_of(each), "") for each in transforms]
    if "" in names or len(set(names)) != len(names) or len(names) != len(weights):
        return None
    alphas = {name: each.alpha for name, each in zip(names, transforms, strict=True)}
    cuts = dict(zip(names, weights, strict=True)).get("cutmix_alpha", 0) / sum(weights)
    return _mixed(image, transforms[0].num_classes, **alphas, cutmix_probability=cuts, when=when)


@converts(*_ALPHAS)
def mix(transform: Any, image: Conversion) -> Conversion:
    return _mixed(image, transform.num_classes, **{_ALPHAS[name_of(transform)]: transform.alpha})


@converts("timm.data.mixup.Mixup")
def timm_mixup(transform: Any, image: Conversion) -> Conversion:
    is_multi_label = getattr(transform, "multi_label", False)
    if transform.mode != "batch" or transform.cutmix_minmax or not transform.correct_lam or is_multi_label:
        raise ConversionError("leave its mode, cutmix_minmax, correct_lam and multi_label at their defaults")
    return _mixed(
        image,
        transform.num_classes,
        transform.label_smoothing,
        mixup_alpha=transform.mixup_alpha or None,
        cutmix_alpha=transform.cutmix_alpha or None,
        cutmix_probability=transform.switch_prob,
        when=expr.coin(transform.mix_prob * transform.mixup_enabled),
    )
