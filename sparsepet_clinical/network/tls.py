"""TLS 1.2 or later, with certificates checked both ways."""

import ssl

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.settings import Tls


def client_context(tls: Tls | None) -> ssl.SSLContext:
    """Checks the peer's certificate against its host name or address, and shows ours if there is one."""
    return _context(ssl.Purpose.SERVER_AUTH, tls or Tls())


def server_context(tls: Tls | None) -> ssl.SSLContext:
    """Lets in only clients with a certificate from `tls.ca`."""
    if not (tls and tls.certificate and tls.ca):
        raise InputError("Listening with TLS needs tls.certificate, and tls.ca to check the senders' certificates.")
    context = _context(ssl.Purpose.CLIENT_AUTH, tls)
    context.verify_mode = ssl.CERT_REQUIRED
    context.num_tickets = 0
    return context


def cause_of(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return error.verify_message.rstrip(".")
    return (error.reason or "unknown cause").lower().replace("_", " ")


def _context(purpose: ssl.Purpose, tls: Tls) -> ssl.SSLContext:
    for path in (tls.certificate, tls.key, tls.ca):
        try:
            if path:
                path.open("rb").close()
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    try:
        context = ssl.create_default_context(purpose, cafile=tls.ca)
    except ssl.SSLError:
        raise InputError(f"{tls.ca} holds no certificate in PEM form.") from None
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if tls.certificate:
        try:
            context.load_cert_chain(tls.certificate, tls.key, password="")  # Without one, OpenSSL would prompt.
        except ssl.SSLError:
            raise InputError(
                f"{tls.certificate} and {tls.key or 'the key in it'} are not a certificate and its key, "
                "in PEM form and without a passphrase."
            ) from None
    return context
