"""Restrict the tests, and every Python process that they start, to loopback addresses."""

import ipaddress
import sys


def reject_non_loopback_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    try:
        is_loopback = (
            host in (None, "localhost")
            or ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
        )
    except ValueError:
        is_loopback = False
    if not is_loopback:
        raise RuntimeError(f"A test tried to reach {host}, which is not loopback")


sys.addaudithook(reject_non_loopback_hosts)
