"""SSRF guard: block untrusted URLs from reaching the local machine and private networks."""

import socket
import ssl
from collections.abc import Iterable, Set
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpcore
import httpx

from mtcom.errors import UserError

AllowedHost = tuple[str, int | None]  # (host, port); port None allows every port

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")


class PrivateAddressError(Exception):
    """A host has no public address, and the user did not allow it."""


def is_public(address: str) -> bool:
    """Return whether `address`, or the IPv4 address that it embeds, is globally routable."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        wrapped = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if wrapped is None:
            return ip in _GLOBAL_UNICAST and ip.is_global
        ip = wrapped
    return ip.is_global and not ip.is_multicast


def parse_hosts(names: Iterable[str]) -> frozenset[AllowedHost]:
    """Parse `--allow-host` values: a host, `host:port`, or a URL on that host."""
    return frozenset(_parse_host(name.strip()) for name in names)


def _parse_host(name: str) -> AllowedHost:
    with suppress(ValueError):
        return str(ip_address(name)), None
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL("//" + name.split("://")[-1])
        if url.host and not set(url.host) & set("*,% "):
            return url.raw_host.decode(), url.port
    raise UserError(
        f"--allow-host takes one host, such as nas.local or 127.0.0.1:8000, but got {name!r}. "
        "Repeat the option for several."
    )


class _GuardedBackend(httpcore.SyncBackend):
    """Connects to the exact address that it validated, which prevents DNS rebinding."""

    def __init__(self, allowed_hosts: Set[AllowedHost]) -> None:
        self._allowed_hosts = allowed_hosts

    def connect_tcp(
        self, host: str, port: int, *args: Any, **kwargs: Any
    ) -> httpcore.NetworkStream:
        try:
            address_infos = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except OSError as error:
            raise httpcore.ConnectError(error) from error
        is_allowed = (host, None) in self._allowed_hosts or (host, port) in self._allowed_hosts
        addresses = [str(address_info[4][0]) for address_info in address_infos]
        addresses = [address for address in addresses if is_allowed or is_public(address)]
        if not addresses:
            raise PrivateAddressError(host)
        for address in addresses[:-1]:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return super().connect_tcp(address, port, *args, **kwargs)
        return super().connect_tcp(addresses[-1], port, *args, **kwargs)


class GuardedTransport(httpx.HTTPTransport):
    """A transport with no proxy and no cookies, which reaches public and allowed hosts only."""

    def __init__(self, allowed_hosts: Set[AllowedHost], ssl_context: ssl.SSLContext) -> None:
        # httpx has no option for the backend. Its default pool is never created, so if httpx
        # renames this attribute, requests fail instead of bypassing the guard.
        self._pool = httpcore.ConnectionPool(
            ssl_context, keepalive_expiry=5, network_backend=_GuardedBackend(allowed_hosts)
        )
