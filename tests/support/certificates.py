"""Throw-away TLS certificates."""

from dataclasses import dataclass
from pathlib import Path

import trustme


@dataclass(frozen=True)
class Identity:
    """PEM files: a certificate that serves as server and as client, its key, and the authority that signed it."""

    certificate: Path
    key: Path
    ca: Path

    def dcmtk_options(self):
        return ["+tls", str(self.key), str(self.certificate), "+cf", str(self.ca)]


class Authority:
    """Signs identities. One from another `Authority` is a stranger. The keys are RSA, which every DICOM peer takes."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._ca = folder, trustme.CA(key_type=trustme.KeyType.RSA)
        self.ca = folder / "ca.pem"
        self._ca.cert_pem.write_to_path(self.ca)

    def issue(self, name, hosts=("127.0.0.1", "localhost"), not_after=None):
        leaf = self._ca.issue_cert(*hosts, common_name=name, not_after=not_after, key_type=trustme.KeyType.RSA)
        identity = Identity(self._folder / f"{name}.pem", self._folder / f"{name}.key", self.ca)
        leaf.cert_chain_pems[0].write_to_path(identity.certificate)
        identity.key.touch(mode=0o600)
        leaf.private_key_pem.write_to_path(identity.key)
        return identity
