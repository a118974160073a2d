"""Decide where the server listens, and whom it answers."""

import hmac
import os
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.serving.protocol import Refusal

KEY_VARIABLE = "BERT_REPRO_API_KEY"


class Address(NamedTuple):
    """A resolved address. The rule about keys and the socket both go by it, so a name is looked up only once."""

    family: socket.AddressFamily
    where: tuple[Any, ...]  # as `bind` takes it

    @classmethod
    def resolve(cls, host: str, port: int) -> Self:
        if not 0 <= port <= 65535:
            raise UserError(f"--port takes a number from 1 to 65535, or 0 for any free port, but got {port}.")
        try:
            found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise UserError(f"--host {host!r} is not an address, or a name that this machine can resolve.") from None
        family, _, _, _, where = min(found, key=lambda each: each[0] != socket.AF_INET)
        return cls(family, where)

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.where[0]).is_loopback


@dataclass(frozen=True)
class Access:
    """The rule that a request must pass."""

    key: bytes | None = field(repr=False)
    is_local: bool  # whether only requests that name this machine are answered

    @classmethod
    def choose(cls, address: Address, api_key: str | None, no_auth: bool) -> Self:
        """Return the rule for an address. Anything but loopback needs a key, unless `no_auth` is set."""
        given = os.environ.get(KEY_VARIABLE) if api_key is None else api_key
        key = None if given is None else given.strip()
        if key is not None and no_auth:
            raise UserError(f"--no-auth goes with no key. Leave it out, or leave out --api-key and {KEY_VARIABLE}.")
        if key is not None and not (key and key.isascii() and key.isprintable()):
            raise UserError(f"The key in --api-key or {KEY_VARIABLE} is empty, or is not plain ASCII. Choose another.")
        if key is None and not address.is_loopback:
            if not no_auth:
                raise UserError(
                    f"Other machines can reach {address.where[0]}, so the server needs a key. Put one in "
                    f"{KEY_VARIABLE} or --api-key. If something else guards this address, pass --no-auth."
                )
            warn(f"Anyone who can reach {address.where[0]} can use this model.")
        return cls(None if key is None else key.encode(), is_local=key is None and not no_auth)

    def check(self, headers: dict[bytes, bytes]) -> None:
        if self.key is not None:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(key.strip(), self.key):
                raise Refusal(401, "The key is missing or wrong. Send it in the header `Authorization: Bearer KEY`.")
        # A web page can point a name of its own at loopback, and would then be allowed to read the answers.
        elif self.is_local and not _names_loopback(headers.get(b"host", b"localhost")):
            raise Refusal(
                403,
                "With no key, this server answers only requests for localhost or a loopback address. "
                "To reach it by another name, as through a proxy, start it with a key or with --no-auth.",
            )


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host.decode('ascii')}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    return False
