import random
from dataclasses import replace

import pytest

from sparsepet_clinical.dicom.beds import chained_beds, missing_beds
from tests.support.whole_body import bed


def scans(*headers):
    shuffled = random.Random(0).sample(headers, len(headers))
    found = [[one.series_uid for one in scan] for scan in chained_beds(shuffled)]
    assert sorted(found) == sorted([one.series_uid for one in scan] for scan in chained_beds(headers))
    return sorted(map(" ".join, found))


def whole_body(name, start_s=0, places=(0, 200, 400), step_s=190, **fields):
    return [bed(f"{name}{n + 1}", mm, start_s + n * step_s, **fields) for n, mm in enumerate(places)]


@pytest.mark.parametrize("n_beds", [None, 3])
@pytest.mark.parametrize(
    ("start_s", "places"), [(3600, (0, 200, 400)), (570, (0, 200, 400)), (570, (400, 200, 0)), (3600, (600, 800, 1000))]
)
def test_a_second_pass_is_another_scan(start_s, places, n_beds):
    first, second = whole_body("a", n_beds=n_beds), whole_body("b", start_s, places, n_beds=n_beds)
    assert scans(*first, *second) == ["a1 a2 a3", "b1 b2 b3"]


@pytest.mark.parametrize("n_done", [1, 2])
def test_a_scan_that_was_given_up_takes_no_bed_of_the_next(n_done):
    given_up = whole_body("a")[:n_done]
    assert scans(*given_up, *whole_body("b", 400)) == [" ".join(h.series_uid for h in given_up), "b1 b2 b3"]


@pytest.mark.parametrize(
    ("low", "rest"),
    [
        ({"kept_fraction": 0.25}, {"kept_fraction": 0.75}),
        ({"kept_fraction": 0.5}, {"kept_fraction": 0.5}),
        ({"duration_s": 30}, {"duration_s": 150, "start_s": 30}),
        ({"duration_s": 90}, {"duration_s": 90, "start_s": 90}),
        ({"duration_s": 30}, {}),
    ],
)
def test_the_parts_of_a_training_pair_stay_apart(low, rest):
    assert scans(*whole_body("a", **low), *whole_body("b", **rest)) == ["a1 a2 a3", "b1 b2 b3"]


@pytest.mark.parametrize(
    "other",
    [
        bed("b", 2, 190),
        bed("b", None, 190),
        bed("b", 200, 0),
        bed("b", 200, 190, acquired=None),
        bed("b", 200, 190, tracer="PSMA"),
        bed("b", 200, 190, scanner="mMR 8"),
        bed("b", 200, 190, frame_of_reference_uid="9"),
    ],
)
def test_what_nothing_shows_to_be_the_next_bed_is_not_joined(other):
    assert scans(bed("a", 0, 0), other) == ["a", "b"]


def test_a_count_ends_a_scan():
    assert scans(*whole_body("a", n_beds=1)) == ["a1", "a2", "a3"]
    assert scans(*whole_body("a", n_beds=2)) == ["a1 a2", "a3"]


def test_a_missing_bed_is_named_from_the_count_or_a_gap():
    counted = whole_body("a", places=range(0, -1000, -200), n_beds=5)
    plain = [replace(one, n_beds=None) for one in counted]
    assert missing_beds(counted) is missing_beds(plain) is missing_beds(plain[:1]) is missing_beds(plain[1:3]) is None
    assert scans(*plain[:2], *plain[3:]) == ["a1 a2 a4 a5"]
    assert missing_beds(plain[:2] + plain[3:]) == "The scan has a gap among its 4 beds: the bed at -400 mm is missing."
    assert missing_beds(plain[:3:2]).endswith("the bed at -200 mm is missing.")
    assert missing_beds(counted[::4]).endswith("2 of its 5 bed positions: the beds at -200, -400, -600 mm are missing.")
    assert missing_beds(counted[:2]).endswith("2 of its 5 bed positions: all but the beds at 0, -200 mm are missing.")
    assert missing_beds([*counted[:2], counted[3]]).endswith("-400 mm is missing, and more at its start or end.")


@pytest.mark.parametrize(
    "before", [bed("x", 900, -190), bed("x", 200, -1810, duration_s=1800), bed("x", 200, -500), bed("x", -20, -190)]
)
def test_a_single_bed_before_a_whole_body_takes_none_of_it(before):
    assert scans(before, *whole_body("a")) == ["a1 a2 a3", "x"]


def test_a_single_bed_after_a_whole_body_takes_none_of_it():
    assert scans(*whole_body("a"), bed("x", 200, 561)) == ["a1 a2 a3", "x"]
