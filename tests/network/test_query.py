import pytest
from pydicom import dcmread

from sparsepet_clinical.dicom.header import Patient
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.network.query import FoundSeries, QueryClient
from tests.support.namespace import private_network
from tests.support.servers import orthanc
from tests.support.toy_site import save_pet, save_t1
from tests.support.wire import at, listener

STUDY = "1.2.826.0.1.1"


def test_only_this_patients_series_are_found_and_an_id_is_never_a_pattern(tmp_path):
    ours = save_t1(tmp_path / "ours", SpecificCharacterSet="ISO_IR 192", PatientID="Pö*")
    theirs = save_pet(tmp_path / "theirs", SpecificCharacterSet="ISO_IR 192", PatientID="Pö1")
    series_uid = dcmread(ours[0]).SeriesInstanceUID
    with private_network(), listener(tmp_path / "node") as node, orthanc(tmp_path / "orthanc") as pacs:
        client, wanted = (
            QueryClient("NODE", Destination.parse(pacs.address)),
            [FoundSeries(series_uid, "MR", "t1_mprage", 6)],
        )
        pacs.upload(ours)
        assert client.find_series(Patient("Pö*"), STUDY) == wanted
        pacs.upload(theirs)
        assert client.find_series(Patient("Pö*"), STUDY) == wanted
        for patient in ("*", "P??", "pö1", ""):
            assert client.find_series(Patient(patient), STUDY) == []
        with pytest.raises(PeerError, match="knows the address and port of NODE"):
            client.move_series(STUDY, series_uid)
        pacs.know("NODE", node.port)
        assert client.move_series(STUDY, series_uid) == 6
    assert [one.instance.series_uid for one in node.arrivals] == [series_uid] * 6


@pytest.mark.parametrize("text", ["", "*", "1.2.?", "1.2\\1.3"])
def test_what_is_not_one_uid_is_never_asked_for(tmp_path, text):
    with listener(tmp_path) as node:
        client = QueryClient("NODE", at(node.port))
        with pytest.raises(InputError, match="only by a UID"):
            client.find_series(Patient("P1"), text)
        with pytest.raises(InputError, match="only by a UID"):
            client.move_series(STUDY, text)
        with pytest.raises(PeerError, match="does not offer study root C-FIND"):
            client.find_series(Patient("P1"), STUDY)
