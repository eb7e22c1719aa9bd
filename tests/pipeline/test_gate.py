from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical.api import InputError, Units, Volume
from sparsepet_clinical.pipeline.gate import check_contract, gate
from sparsepet_clinical.plugin import Image, Limits, Metric, Purpose, Result

VOLUME = Volume(np.ones((2, 2, 2), np.float32), np.eye(4), Units.ARBITRARY)
IMAGE = Image(name="result", volume=VOLUME, purpose=Purpose.RESULT, description="", method="")
FALLBACK = replace(IMAGE, name="plain", purpose=Purpose.FALLBACK)
LIMITS = Limits(fail_below=1, warn_below=2, warn_above=3, fail_above=4)


@pytest.mark.parametrize(
    ("value", "verdict"),
    [(0.9, "fail"), (1, "warn"), (2, "pass"), (3, "pass"), (3.1, "warn"), (4.1, "fail"), (np.nan, "fail")],
)
def test_limits(value, verdict):
    found = gate(Result(images=(IMAGE,), metrics=(Metric("m", value, "%", "", LIMITS),)), (), {})
    assert (found.verdict, len(found.reasons)) == (verdict, verdict != "pass")


def test_warnings_make_the_verdict_warn_and_follow_the_failures():
    assert gate(Result(images=(IMAGE,), warnings=("b",)), ["a"]) == ("warn", ("a", "b"))
    metrics = (Metric("m", 3.5, "%", "", LIMITS), Metric("n", np.inf, "", ""))
    assert gate(Result(images=(IMAGE,), metrics=metrics), ()) == (
        "fail",
        ("n could not be measured.", "m is 3.5 %, above the warn limit of 3."),
    )


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        ((FALLBACK,), "exactly one"),
        ((IMAGE, replace(FALLBACK, name="result")), "one name"),
        ((IMAGE, replace(FALLBACK, name="../up")), "lower-case letters"),
        ((IMAGE, replace(FALLBACK, name="image")), "reserved"),
        ((IMAGE, replace(FALLBACK, name="held-back")), "reserved"),
        ((IMAGE, replace(FALLBACK, learned=True)), "made by a model"),
        ((replace(IMAGE, learned=True),), "names no model"),
        ((replace(IMAGE, volume=replace(VOLUME, values=VOLUME.values * np.nan)),), "not finite"),
    ],
)
def test_a_result_that_breaks_the_contract_is_refused(images, cause):
    with pytest.raises(InputError, match=cause):
        check_contract("toy", Result(images=images))
