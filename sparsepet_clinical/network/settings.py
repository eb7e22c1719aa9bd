"""The sections of `node.toml` that concern the network. The descriptions are its comments."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sparsepet_clinical.errors import InputError

MB = 10**6
STALL_S = 60

_MIN_PASSWORD_CHARACTERS = 16


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    def at(self, folder: Path) -> Self:
        """With relative paths starting at `folder`."""
        return self.model_copy(
            update={name: folder / value.expanduser() for name, value in self if isinstance(value, Path)}
        )


class Tls(_Section):
    """Who we are and whom we trust, for listening and for sending."""

    certificate: Path | None = None
    """Our certificate in PEM form, followed by any intermediate ones."""
    key: Path | None = None
    """Its private key in PEM form, without a passphrase. Not needed if it is in the certificate's file."""
    ca: Path | None = None
    """The authorities that sign peers' certificates, in PEM form. Without it, sending trusts the system's."""

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate")
        return self


class Limits(_Section):
    """What the node takes in. A megabyte is 1,000,000 bytes."""

    max_object_mb: float = Field(default=8000, gt=0, le=1e9)
    """An object is refused once it passes this size."""
    max_unpacked_mb: float = Field(default=64_000, gt=0, le=1e9)
    """The most that a deflated object, compressed pixels or a raw container may unpack to."""
    reserve_mb: float = Field(default=2000, ge=0, le=1e12)
    """Objects are refused, for their sender to try later, while they would leave less than this free on the disk."""
    max_associations: int = Field(default=32, ge=1, le=256)
    """How many associations and STOW-RS requests are served at once. Others are told to try later."""
    stall_s: float = Field(default=STALL_S, gt=0, le=1e6)
    """A peer that is silent for this many seconds is cut off."""


class Stow(_Section):
    """STOW-RS as an input. A sender logs in with an allowed AE title, from that title's address."""

    port: int = Field(ge=0, le=65535)
    """The TCP port to listen on. 0 takes any that is free."""
    password_file: Path
    """A file that holds the senders' password, of 16 characters or more."""
    tls: bool = True
    """HTTPS with client certificates. Without it, only programs on this machine can connect."""

    def read_password(self) -> str:
        if len(password := read_secret(self.password_file)) < _MIN_PASSWORD_CHARACTERS:
            raise InputError(f"{self.password_file} needs {_MIN_PASSWORD_CHARACTERS} characters or more.")
        return password


class Login(_Section):
    """How to log in to a DICOMweb service: a user with a password, or a bearer token."""

    user: str | None = None
    """The user's name."""
    password_file: Path | None = None
    """A file that holds the user's password."""
    token_file: Path | None = None
    """A file that holds a bearer token. It is read for each delivery, so another program may renew it."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if not bool(self.user) == bool(self.password_file) != bool(self.token_file):
            raise ValueError("give user and password_file, or else token_file")
        return self


def read_secret(path: Path) -> str:
    """The one line of a password or token file."""
    try:
        secret = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8. Save it so.") from None
    if not secret or not secret.isprintable():
        raise InputError(f"{path} should hold a password or token on one line, in UTF-8.")
    return secret
