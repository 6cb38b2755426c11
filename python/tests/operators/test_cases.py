"""Compares each operator with its references in cases.py."""

import re
from pathlib import Path

import numpy as np
import pytest
from cases import CASES
from comparing import DECODED, assert_close, picture, run
from feedmill import ops
from feedmill._catalogue import CATALOGUE

pytestmark = pytest.mark.usefixtures("data")

# Every level in each channel, and greys.
LEVELS = np.arange(256, dtype=np.uint8).reshape(16, 16, 1)
IMAGES = [
    picture(23, 37),
    picture(16, 12, seed=1, low=40, high=190),
    np.vstack([LEVELS * np.uint8(each) for each in ([1, 1, 1], [1, 3, 255], [171, 1, 5])]),
    picture(1, 7, seed=2),
    np.uint8([[[200, 31, 90]]]),
]
REFERENCES = {operator["name"]: operator["reference"] for operator in CATALOGUE["operators"]}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.op}-{case.reference.__name__}-{case.dtype}")
def test_operator_matches_its_reference(case):
    images = [image for image in IMAGES if min(image.shape[:2]) >= case.smallest]
    start = DECODED if case.dtype == "u8" else ops.cast(DECODED, dtype=case.dtype, rescale=True)
    steps = [
        start if case.op == "decode" else getattr(ops, case.op)(start, **args) for args in case.arguments
    ]
    for args, results in zip(case.arguments, run(steps, images), strict=True):
        for image, result in zip(images, results, strict=True):
            image = image if case.dtype == "u8" else image / np.float32(255)
            assert result.dtype == image.dtype
            name = f"{str(args)[:200]} on {image.shape}"
            assert_close(result, case.reference(image, **args), case.within, case.strays, name)


def test_no_case_is_looser_than_its_operator_declares():
    for case in CASES:
        declared = REFERENCES[case.op]
        assert case.within < 1 or f"within {case.within} level" in declared, case.op
        assert not case.strays or "except" in declared, case.op


def test_every_operator_has_a_case_or_a_test_of_its_own():
    """Operators that draw, or take several inputs, have tests named `test_<operator>__<promise>`."""
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    own = re.findall(r"^def test_(\w+?)__", sources, re.MULTILINE)
    assert {case.op for case in CASES} | set(own) == set(REFERENCES)
