import pytest

from sparsepet_clinical.calibration.table import Sighting, Table, table_from
from sparsepet_clinical.errors import InputError


@pytest.mark.parametrize(
    ("sightings", "table"),
    [
        ([(0, 6, "a", 0)], Table(None, "table", 6)),
        ([(12, -8, "a", None)], Table(None, "table", 4)),
        ([(-56, 60, "a", 56)], Table(-1, "table", 4)),
        ([(200, 195, "a", None)], Table(1, "table", -5)),
        ([(0, 6, "a", 0), (20, 26, "a", 20)], Table(1, "table", 6)),
        ([(1400, 6, "a", 0)], Table(None, "landmark", 6)),
        ([(1400, 6, "a", None), (1450, -44, "a", None)], Table(-1, "landmark", 0)),
        ([(1400, 6, "a", 0), (1450, 56, "a", 50)], Table(1, "landmark", 6)),
        ([(1400, 6, "a", 0), (1450, 56, "b", 50)], Table(None, "landmark", 6)),
        ([(0, 6, "a", 0), (100, 6, "b", 0)], Table(None, "landmark", 6)),
    ],
)
def test_only_what_the_positions_show_is_recorded(sightings, table):
    assert table_from([Sighting(*each) for each in sightings]) == table


def test_a_table_and_a_console_that_disagree_are_refused():
    with pytest.raises(InputError, match=r"moved by 50\.0 mm, but the console's images by 5\.0 mm"):
        table_from([Sighting(0, 0, "a", None), Sighting(50, 5, "a", None)])
