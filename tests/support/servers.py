"""Orthanc and DCMTK's storescp as real peers. Both listen on every interface, so both need `private_network`."""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from pydicom import dcmread

from tests.support.namespace import free_port, is_listening, require_private_network
from tests.support.tools import system_tool, unavailable

_DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
_START_S = 60


@dataclass(frozen=True)
class Server:
    ae_title: str
    port: int
    folder: Path
    process: subprocess.Popen

    @property
    def address(self):
        return f"{self.ae_title}@127.0.0.1:{self.port}"

    def log(self):
        return (self.folder / "log").read_text(errors="replace")


class StoreScp(Server):
    def files(self):
        return sorted((self.folder / "received").iterdir())


@dataclass(frozen=True)
class Orthanc(Server):
    http_port: int

    @property
    def dicomweb_url(self):
        return f"http://127.0.0.1:{self.http_port}/dicom-web"

    def rest(self, path, body=None, method=None):
        """Orthanc's answer, parsed if it is JSON. A body is bytes, or a value to send as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = Request(f"http://127.0.0.1:{self.http_port}{path}", data, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=120) as answer:
            return json.load(answer) if answer.headers.get_content_subtype().endswith("json") else answer.read()

    def upload(self, files):
        """Store files without DICOM networking, and give Orthanc's IDs of their series."""
        return list(dict.fromkeys(self.rest("/instances", path.read_bytes())["ParentSeries"] for path in files))

    def know(self, ae_title, port, tls=False):
        """Register a peer under its AE title. Orthanc moves to, and commits for, only those that it knows."""
        self.rest(
            f"/modalities/{ae_title}", {"AET": ae_title, "Host": "127.0.0.1", "Port": port, "UseDicomTls": tls}, "PUT"
        )

    def datasets(self):
        return [dcmread(BytesIO(self.rest(f"/instances/{one}/file"))) for one in self.rest("/instances")]


@contextmanager
def orthanc(folder, ae_title="ORTHANC", tls=None, **settings):
    """Orthanc with DICOMweb. `tls` is its `Identity` for DICOM; `settings` are keys of its configuration."""
    if not _DICOMWEB_PLUGIN.exists():
        unavailable("no orthanc-dicomweb")
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "StorageDirectory": str(folder / "storage"),
        "IndexDirectory": str(folder / "storage"),
        "Plugins": [str(_DICOMWEB_PLUGIN)],
        "DicomWeb": {"Enable": True},
        "DicomAet": ae_title,
        "DicomPort": free_port(),
        "HttpPort": free_port(),
        "HttpThreadsCount": 4,
        "AuthenticationEnabled": False,
        "UnknownSopClassAccepted": True,
        "DicomAlwaysAllowFind": True,
        "DicomAlwaysAllowMove": True,
    }
    if tls:
        config |= {
            "DicomTlsEnabled": True,
            "DicomTlsCertificate": str(tls.certificate),
            "DicomTlsPrivateKey": str(tls.key),
            "DicomTlsTrustedCertificates": str(tls.ca),
        }
    config |= settings
    (folder / "orthanc.json").write_text(json.dumps(config))
    ports = config["DicomPort"], config["HttpPort"]
    with _running([system_tool("Orthanc"), folder / "orthanc.json"], folder, ports) as process:
        yield Orthanc(ae_title, ports[0], folder, process, ports[1])


@contextmanager
def storescp(folder, *options, ae_title="STORESCP", tls=None, port=None):
    """DCMTK's receiver, which takes any class in any syntax and keeps the bytes as they came."""
    (folder / "received").mkdir(parents=True, exist_ok=True)
    port = port or free_port()
    command = [system_tool("storescp"), "-aet", ae_title, "+xa", "-pm", "+B", "-od", folder / "received", *options]
    with _running([*command, *(tls.dcmtk_options() if tls else ()), str(port)], folder, [port]) as process:
        yield StoreScp(ae_title, port, folder, process)


def dcmtk(program, *arguments, tls=None, check=True):
    """Run one of DCMTK's clients, such as storescu, to its end."""
    command = [system_tool(program), *(tls.dcmtk_options() if tls else ()), *map(str, arguments)]
    done = subprocess.run(command, env=_without_delay(), capture_output=True, text=True, errors="replace", timeout=600)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def _without_delay():
    return os.environ | {"TCP_NODELAY": "1"}


@contextmanager
def _running(command, folder, ports):
    require_private_network()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=_without_delay())
    try:
        deadline = time.monotonic() + _START_S
        while not all(map(is_listening, ports)):
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.02)
        yield process
    finally:
        process.kill()
        process.wait()
