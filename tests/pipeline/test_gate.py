from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical.api import InputError, Units, Volume
from sparsepet_clinical.pipeline.gate import check_contract, gate
from sparsepet_clinical.plugin import Image, Limits, Metric, Purpose, Result
from sparsepet_clinical.qa.limits import LimitChange

VOLUME = Volume(np.ones((2, 2, 2), np.float32), np.eye(4), Units.ARBITRARY)
IMAGE = Image(name="result", volume=VOLUME, purpose=Purpose.RESULT, description="", method="")
FALLBACK = replace(IMAGE, name="plain", purpose=Purpose.FALLBACK)
LIMITS = Limits(fail_below=1, warn_below=2, warn_above=3, fail_above=4)


def judged(*metrics, declared=(), **limits):
    site = {name: LimitChange(**sides) for name, sides in limits.items()}
    return gate(Result(images=(IMAGE,), metrics=metrics), (), site, declared)


@pytest.mark.parametrize(
    ("value", "verdict"),
    [(0.9, "fail"), (1, "warn"), (2, "pass"), (3, "pass"), (3.1, "warn"), (4.1, "fail"), (np.nan, "fail")],
)
def test_limits(value, verdict):
    found = judged(Metric("m", value, "%", "", LIMITS))
    assert (found.verdict, len(found.reasons)) == (verdict, verdict != "pass")


def test_warnings_make_the_verdict_warn_and_follow_the_failures():
    found = gate(Result(images=(IMAGE,), warnings=("b",)), ["a"], {})
    assert (found.verdict, found.reasons) == ("warn", ("a", "b"))
    found = judged(Metric("m", 3.5, "%", "", LIMITS), Metric("n", np.inf, "", ""))
    assert found.reasons == ("n could not be measured.", "m is 3.5 %, above the warn limit of 3.")


@pytest.mark.parametrize(
    ("value", "sides", "verdict"),
    [
        (2.8, {"fail_above": 2.5}, "fail"),
        (2.2, {"fail_above": 2.5}, "pass"),
        (0.5, {"fail_above": 2.5}, "fail"),
        (9, {"fail_above": "none"}, "warn"),
        (9, {"warn_above": 10, "fail_above": 20}, "pass"),
        (np.nan, {"fail_below": "none", "fail_above": "none"}, "fail"),
    ],
)
def test_a_site_changes_only_the_sides_that_it_names(value, sides, verdict):
    found = judged(Metric("m", value, "", "", LIMITS), m=sides)
    assert (found.verdict, found.metrics[0].verdict, found.metrics[0].limits_by_site) == (verdict, verdict, True)


def test_a_limit_that_cannot_be_applied_never_passes():
    sound = Metric("bias", 2.5, "", "", LIMITS)
    misspelt = judged(sound, bais={"warn_above": 3})
    assert (misspelt.verdict, "Is bias meant?" in misspelt.reasons[0]) == ("fail", True)
    assert judged(sound, other={"fail_above": 3}, declared=["bias", "other"]).verdict == "warn"
    beyond = judged(sound, bias={"warn_above": 5})
    assert (beyond.verdict, "warn_above (5) must not exceed fail_above (4)" in beyond.reasons[0]) == ("warn", True)
    assert judged(replace(sound, limits=Limits(fail_above=np.nan))).verdict == "fail"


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
