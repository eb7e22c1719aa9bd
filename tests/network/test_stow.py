import base64
import http.client
import json
import socket
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydicom import dcmread

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.network.peer import Sender, WebDestination
from sparsepet_clinical.network.settings import Limits, Login, Stow, Tls
from sparsepet_clinical.network.stow import StowClient
from sparsepet_clinical.plugin.contract import no_progress
from tests.support.cli import run
from tests.support.dicom_files import save
from tests.support.namespace import private_network
from tests.support.node import eventually
from tests.support.servers import orthanc
from tests.support.toy_site import save_pet
from tests.support.wire import listener, raw_object

PASSWORD = "correct hörse battery"
MULTIPART = "multipart/related; type=application/dicom; boundary=edge"


@pytest.fixture
def stow(tmp_path):
    (tmp_path / "password").write_text(f"\ufeff{PASSWORD}\r\n", encoding="utf-8")
    return Stow(port=0, password_file=tmp_path / "password", tls=False)


def body_of(parts):
    return (
        b"".join(b"--edge\r\nContent-Type: application/dicom\r\n\r\n" + part + b"\r\n" for part in parts) + b"--edge--"
    )


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def post(node, body, login=f"A:{PASSWORD}", path="/dicom-web/studies", content_type=MULTIPART):
    with closing(http.client.HTTPConnection("127.0.0.1", node.stow_port, timeout=30)) as connection:
        connection.request("POST", path, body, {"Content-Type": content_type, "Authorization": basic(login)})
        with connection.getresponse() as response:
            return response.status, response.read()


def test_orthanc_sends_to_us_and_we_to_orthanc(tmp_path, stow):
    files = save_pet(tmp_path / "pet")
    with private_network(), listener(tmp_path / "node", stow=stow) as node, orthanc(tmp_path / "orthanc") as pacs:
        client = StowClient(WebDestination.parse(pacs.dicomweb_url))
        client.echo()
        client.send(files, no_progress)
        server = {"Url": f"http://127.0.0.1:{node.stow_port}/LOWDOSE/dicom-web/", "Username": "A", "Password": PASSWORD}
        pacs.rest("/dicom-web/servers/node", server, "PUT")
        pacs.rest("/dicom-web/servers/node/stow", {"Resources": pacs.rest("/series")})
    received = sorted((dcmread(one.path) for one in node.arrivals), key=lambda dataset: dataset.InstanceNumber)
    assert received == list(map(dcmread, files))
    assert {(one.sender, one.called) for one in node.arrivals} == {("A@127.0.0.1", "LOWDOSE")}


def test_it_is_off_unless_configured_and_needs_a_long_password(tmp_path, stow):
    with listener(tmp_path / "node") as node:
        assert node.stow_port is None
    stow.password_file.write_text("short")
    with pytest.raises(InputError, match="16 characters"), listener(tmp_path / "node", stow=stow):
        pass


def test_a_sender_needs_the_password_its_title_and_its_address(tmp_path, stow):
    body = body_of([save_pet(tmp_path)[0].read_bytes()])
    with listener(tmp_path / "node", [Sender("A", "localhost"), Sender("FAR", "127.0.0.2")], stow=stow) as node:
        logins = ["", "A:", "A:wrong", f"B:{PASSWORD}", f"FAR:{PASSWORD}"]
        assert [post(node, body, login)[0] for login in logins] == [401, 401, 401, 403, 403]
        assert not node.files()
        assert post(node, body)[0] == 200
    assert not any(PASSWORD in refusal for refusal in node.refusals)


def test_https_needs_a_client_certificate_too(tmp_path, stow, identities):
    files, scanner = save_pet(tmp_path / "pet"), identities["scanner"]
    secure = stow.model_copy(update={"tls": True})
    with listener(tmp_path / "node", stow=secure, tls=Tls(**vars(identities["node"]))) as node:
        url, login = f"https://localhost:{node.stow_port}/dicom-web", Login(user="A", password_file=stow.password_file)
        with pytest.raises(PeerError):
            StowClient(WebDestination.parse(url), Tls(ca=scanner.ca), login).send(files, no_progress)
        assert not node.files()
        StowClient(WebDestination.parse(url), Tls(**vars(scanner)), login).echo()
        options = [word for name, path in vars(scanner).items() for word in (f"--{name}", path)]
        run("send", tmp_path / "pet", url, "--user", "A", "--password-file", stow.password_file, *options)
    assert len(node.arrivals) == 6


def test_each_part_of_a_chunked_request_gets_its_own_answer(tmp_path, stow):
    good, cut = (path.read_bytes() for path in save_pet(tmp_path)[:2])
    [large] = save([raw_object(bytes(3_000_000))], tmp_path / "raw")
    body = body_of([large.read_bytes(), b"not DICOM", cut[:-10], good])
    with listener(tmp_path / "node", stow=stow, limits=Limits(max_object_mb=1)) as node:
        status, reply = post(node, (body[start : start + 70_001] for start in range(0, len(body), 70_001)))
        assert post(node, body_of([good]), path="/dicom-web/studies/1.2.3")[0] == 409
        assert post(node, body_of([]))[0] == 400
        assert post(node, good, content_type="application/dicom")[0] == 415
        assert post(node, body_of([good]), path="/elsewhere")[0] == 404
    counts = {tag: len(sequence["Value"]) for tag, sequence in json.loads(reply).items()}
    assert (status, counts) == (202, {"00081198": 2, "00081199": 1, "0008119A": 1})
    assert len(node.files()) == 1


def test_a_request_that_is_cut_off_leaves_nothing(tmp_path, stow):
    body = body_of([save([raw_object(bytes(3_000_000))], tmp_path)[0].read_bytes()])
    headers = f"Host: h\r\nAuthorization: {basic(f'A:{PASSWORD}')}\r\nContent-Type: {MULTIPART}\r\n"
    with listener(tmp_path / "node", stow=stow) as node:
        with socket.create_connection(("127.0.0.1", node.stow_port), 30) as connection:
            connection.sendall(
                f"POST /dicom-web/studies HTTP/1.1\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode()
            )
            connection.sendall(body[:2_000_000])
            eventually(node.files)
        eventually(lambda: node.refusals)
        assert not node.files()


def test_the_reserve_is_a_passing_failure_and_a_wrong_password_a_lasting_one(tmp_path, stow):
    files = save_pet(tmp_path)
    (tmp_path / "wrong").write_text("wrong")
    with listener(tmp_path / "node", stow=stow, limits=Limits(reserve_mb=1e12)) as node:
        peer = WebDestination.parse(f"http://127.0.0.1:{node.stow_port}/dicom-web")
        for name, message, lasting in [("password", "0xA700", False), ("wrong", "401 .* Check the login", True)]:
            with pytest.raises(PeerError, match=message) as failure:
                StowClient(peer, login=Login(user="A", password_file=tmp_path / name)).send(files, no_progress)
            assert failure.value.lasting == lasting


@contextmanager
def web_server(status, seen, reply=b"<html>Please log in</html>"):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers["Authorization"])
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(status)
            self.send_header("Location", "/login")
            self.end_headers()
            self.wfile.write(reply)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield WebDestination.parse(f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()


@pytest.mark.parametrize(("status", "lasting"), [(200, True), (307, True), (429, False), (502, False)])
def test_only_a_reply_that_names_the_object_counts_and_no_redirect_is_followed(tmp_path, status, lasting):
    (tmp_path / "token").write_text("abc\n")
    seen, login = [], Login(token_file=tmp_path / "token")
    with web_server(status, seen) as peer, pytest.raises(PeerError, match=f"HTTP {status}") as failure:
        StowClient(peer, login=login).send(save_pet(tmp_path)[:1], no_progress)
    assert (failure.value.lasting, seen) == (lasting, ["Bearer abc"])
    with pytest.raises(InputError, match="in the clear"):
        StowClient(WebDestination.parse("http://pacs.example"), login=login)


def test_an_object_that_is_listed_as_failed_too_is_not_stored(tmp_path):
    path = save_pet(tmp_path)[0]
    item = {"00081155": {"Value": [dcmread(path).SOPInstanceUID]}}
    reply = {"00081199": {"Value": [item]}, "00081198": {"Value": [item | {"00081197": {"Value": [0xA700]}}]}}
    with web_server(202, [], json.dumps(reply).encode()) as peer, pytest.raises(PeerError, match="0xA700"):
        StowClient(peer).send([path], no_progress)
