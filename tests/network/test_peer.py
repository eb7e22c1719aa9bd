import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.access import is_allowed, listening_address
from sparsepet_clinical.network.peer import Destination, Sender, WebDestination, parse_destination

MALFORMED = ["", "A", "A@h", "@h:1", "A@:1", "A@h:0", "A@h:65536", "A\\B@h:1", "A" * 17 + "@h:1"]
MALFORMED_URLS = ["https://", "https://h:0/x", "https://h/a b", "https://h/x?y=1", "https://h/x\r\nY: z"]


@pytest.mark.parametrize("text", MALFORMED + MALFORMED_URLS)
def test_a_malformed_destination_is_refused(text):
    with pytest.raises(InputError):
        parse_destination(text)


def test_a_password_in_a_url_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="no login") as refusal:
        parse_destination("https://me:secret@pacs/dicom-web")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "peer"),
    [
        (" MY PACS@pacs-1.example:104 ", Destination("MY PACS", "pacs-1.example", 104)),
        ("TLS://PACS@pacs:2762", Destination("PACS", "pacs", 2762, tls=True)),
        ("PACS@192.000.002.010:104", Destination("PACS", "192.0.2.10", 104)),
        ("http://192.0.2.010", WebDestination("192.0.2.10", 80, "", tls=False)),
        ("HTTPS://pacs/dicom-web/studies/", WebDestination("pacs", 443, "/dicom-web", tls=True)),
        ("http://localhost:8042", WebDestination("localhost", 8042, "", tls=False)),
    ],
)
def test_peers_are_read_as_users_type_them(text, peer):
    assert parse_destination(text) == peer == parse_destination(str(peer))


def test_only_a_sender_on_another_machine_opens_the_node_to_the_network():
    assert Sender.parse("A@B@192.0.2.7") == Sender("A@B", "192.0.2.7")
    assert listening_address([]) == "127.0.0.1"
    assert listening_address([Sender("A", "localhost"), Sender("B", "127.0.0.2")]) == "127.0.0.1"
    assert listening_address([Sender("A", "192.0.2.7")]) == "0.0.0.0"
    assert is_allowed(Sender("A", "127.0.0.1"), [])
    assert not is_allowed(Sender("A", "192.0.2.7"), [])


def test_an_address_with_leading_zeros_is_not_octal():
    allow = [Sender.parse("A@127.000.000.010")]
    assert [is_allowed(Sender("A", host), allow) for host in ("127.0.0.10", "127.0.0.8")] == [True, False]
