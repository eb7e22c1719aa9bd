import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.network.settings import Tls
from sparsepet_clinical.network.tls import server_context
from tests.support.cli import error_of, run
from tests.support.namespace import private_network
from tests.support.servers import dcmtk, storescp
from tests.support.toy_site import save_pet
from tests.support.wire import listener, send


def tls_of(identity, **changes):
    return Tls(**vars(identity) | changes)


def test_only_a_certificate_from_our_authority_gets_in(tmp_path, identities):
    files, ca = save_pet(tmp_path), identities["node"].ca
    with listener(tmp_path / "node", tls=tls_of(identities["node"]), require_tls=True) as node:
        for tls in (Tls(ca=ca), tls_of(identities["stranger"], ca=ca)):
            with pytest.raises(PeerError, match=r"TLS with .* failed") as failure:
                send(files, node.port, tls=tls)
            assert failure.value.lasting
        with pytest.raises(PeerError):
            send(files, node.port)
        assert not node.files()
        dcmtk("storescu", "127.0.0.1", node.port, *files, tls=identities["scanner"])
    assert len(node.arrivals) == 6
    assert len(node.refusals) == 3 and all("TLS failed" in refusal for refusal in node.refusals)


@pytest.mark.parametrize(("server", "cause"), [("stranger", "issuer|self-signed"), ("elsewhere", "mismatch")])
def test_nothing_is_sent_to_a_peer_with_the_wrong_certificate(tmp_path, identities, server, cause):
    tls = tls_of(identities[server], ca=identities["scanner"].ca)
    with listener(tmp_path / "node", tls=tls, require_tls=True) as node, pytest.raises(PeerError, match=cause):
        send(save_pet(tmp_path), node.port, tls=tls_of(identities["scanner"]))
    assert not node.files()


def test_send_speaks_tls_to_dcmtk(tmp_path, identities):
    save_pet(tmp_path / "pet")
    options = [word for name, path in vars(identities["scanner"]).items() for word in (f"--{name}", path)]
    with private_network(), storescp(tmp_path / "scp", tls=identities["node"]) as peer:
        assert "Sent 6 objects to tls://" in run("send", tmp_path / "pet", peer.address, *options).stdout
    assert len(peer.files()) == 6
    assert "does not use TLS" in error_of("send", tmp_path / "pet", "http://localhost/dicom-web", "--tls")


def test_mistakes_in_the_files_are_named(tmp_path, identities):
    node = identities["node"]
    mistakes = {
        "needs tls.certificate, and tls.ca": {"ca": None},
        "absent cannot be read": {"key": tmp_path / "absent"},
        "not a certificate and its key": {"key": identities["scanner"].key},
        "holds no certificate": {"ca": node.key},
    }
    for message, change in mistakes.items():
        with pytest.raises(InputError, match=message):
            server_context(tls_of(node, **change))
