from dataclasses import replace

import pytest
from pydicom import dcmread

from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.network.query import FoundSeries, QueryClient
from sparsepet_clinical.node.fetching import Fetcher
from sparsepet_clinical.plugin import Role, SeriesKind
from tests.support.toy_plugins import TOY, takes
from tests.support.toy_site import save_pet, save_t1


class Archive:
    """A PACS that holds whole series, each as a list of files."""

    def __init__(self, bench, monkeypatch):
        self.bench, self.series, self.moved, self.is_down = bench, {}, [], False
        monkeypatch.setattr(QueryClient, "find_series", self.find)
        monkeypatch.setattr(QueryClient, "move_series", self.move)

    def start(self, plugin=TOY):
        self.bench.restart('fetch_from = ["PACS@127.0.0.1:104"]\noptional_wait_s = 0', [plugin])
        bench = self.bench
        return Fetcher(bench.config, bench.installed, bench.ledger, bench.spool, bench.clock)

    def hold(self, *series):
        self.series |= {dcmread(files[0]).SeriesInstanceUID: files for files in series}

    def find(self, patient, study_uid):
        if self.is_down:
            raise PeerError("PACS does not answer.")
        return [FoundSeries(uid, dcmread(files[0]).Modality, "", len(files)) for uid, files in self.series.items()]

    def move(self, study_uid, series_uid):
        self.moved.append(self.series[series_uid])
        self.bench.receive(self.series[series_uid], sender="PACS@127.0.0.1")


@pytest.fixture
def archive(bench, monkeypatch):
    return Archive(bench, monkeypatch)


def test_a_job_waits_for_the_pacs_to_be_asked_and_only_what_may_serve_is_fetched(bench, archive, tmp_path):
    fetcher, pet, t1 = archive.start(), save_pet(tmp_path / "pet"), save_t1(tmp_path / "t1")
    archive.hold(pet, t1, save_pet(tmp_path / "other"))
    assert bench.receive(pet) == bench.after(1000) == [("waiting", "pet")]
    assert bench.jobs()[0].awaited == ["t1"]
    fetcher.step()
    assert (bench.after(0), bench.after(10)) == ([("waiting", "pet")], [("queued", "pet", "t1")])
    assert (archive.moved, fetcher.step()) == ([t1], None)


@pytest.mark.parametrize(
    ("kind", "save"),
    [(SeriesKind.HARDWARE_MAP, save_t1), (SeriesKind.HARDWARE_MAP, save_pet), (SeriesKind.NORM, save_pet)],
)
def test_a_hardware_map_or_a_norm_is_looked_for_in_the_modalities_that_hold_one(bench, archive, tmp_path, kind, save):
    fetcher = archive.start(replace(TOY, roles=(TOY.roles[0], Role("second", takes(kind)))))
    archive.hold(candidate := save(tmp_path / "candidate"))
    bench.receive(save_pet(tmp_path / "pet"))
    fetcher.step()
    assert archive.moved == [candidate]


def test_a_dead_pacs_does_not_keep_a_job_from_going_without_optional_series(bench, archive, tmp_path):
    fetcher, archive.is_down = archive.start(), True
    bench.receive(save_pet(tmp_path / "pet"))
    fetcher.step()
    assert bench.after(0) == [("queued", "pet")]


def test_a_required_series_is_asked_for_until_it_is_there_and_makes_no_job_of_its_own(bench, archive, tmp_path):
    fetcher = archive.start(replace(TOY, roles=(TOY.roles[0], Role("earlier", takes(SeriesKind.PET)))))
    archive.is_down = True
    bench.receive(save_pet(tmp_path / "pet"))
    assert (fetcher.step(), fetcher.step()) == (0, 5)
    assert bench.jobs()[0].reason == "No series fills the role earlier. Nothing could be fetched: PACS does not answer."
    archive.is_down = False
    bench.after(5)
    assert (fetcher.step(), fetcher.step()) == (0, 10)
    assert "has no further series" in bench.jobs()[0].reason
    archive.hold(save_pet(tmp_path / "earlier"))
    bench.after(10)
    fetcher.step()
    assert bench.after(0) == [("queued", "pet", "earlier")]
