import socket
from contextlib import contextmanager

import pytest

from crawler.photos import guard
from crawler.photos.guard import is_public, parse_hosts
from crawler.sample.server import SiteResponse
from mtcom.errors import UserError

NON_PUBLIC_ADDRESSES = """
    127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.100
    198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fd00::1 fec0::1 ff0e::1
    ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: 2001::1"""


@contextmanager
def assert_no_connections(port=0):
    """Yield the port of a listener on 127.0.0.2; fail the test if anything connects to it."""
    try:
        listener = socket.create_server(("127.0.0.2", port))
    except OSError:
        pytest.skip("this system has no 127.0.0.2")
    with listener:
        yield listener.getsockname()[1]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture
def forbidden_port():
    with assert_no_connections() as port:
        yield port


def test_only_globally_routable_addresses_are_public():
    assert not [address for address in NON_PUBLIC_ADDRESSES.split() if is_public(address)]
    assert all(map(is_public, ["93.184.216.34", "2400:3200::1", "64:ff9b::93.184.216.34"]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (" NAS.Local ", ("nas.local", None)),
        ("127.0.0.1:8000", ("127.0.0.1", 8000)),
        ("http://nas.local:80/photos/", ("nas.local", 80)),
        ("::1", ("::1", None)),
        ("[::1]:81", ("::1", 81)),
    ],
)
def test_parse_hosts_accepts_common_formats(name, expected):
    assert parse_hosts([name]) == {expected}


@pytest.mark.parametrize("name", ["", "*", "a,b", "a b", "nas:port"])
def test_parse_hosts_rejects_invalid_host(name):
    with pytest.raises(UserError, match="--allow-host takes one host"):
        parse_hosts([name])


def test_private_host_receives_no_request_until_allowed(host):
    host.add_review("/a.jpg")
    for allowed_hosts in ([], ["127.0.0.1:1"], ["localhost"]):
        summary = host.run_download(allow_hosts=allowed_hosts, complete=False)
        assert summary.reasons == {"private address at 127.0.0.1": 1}
        assert not host.requests
    assert host.run_download(allow_hosts=[host.url]).downloaded == 1


@pytest.mark.parametrize("address", ["127.0.0.2", "[::ffff:127.0.0.2]"])
def test_private_host_is_blocked_for_urls_and_redirects(host, forbidden_port, address, caplog):
    target = f"http://{address}:{forbidden_port}/a.jpg"
    host.replies["/moved.jpg"] = SiteResponse(status=302, headers={"Location": target})
    host.add_review(target, "/moved.jpg", "/good.jpg")
    summary = host.run_download()
    assert (summary.downloaded, summary.failed) == (1, 2)
    assert "--allow-host" in caplog.text

    host.replies["/robots.txt"] = host.replies["/moved.jpg"]  # unknown rules allow nothing
    host.add_review("/other.jpg")
    assert (host.run_download().failed, host.requested_paths) == (3, [])


def test_dns_rebinding_is_blocked(host, monkeypatch):
    """127.0.0.1 is mocked as public, and the host name resolves to it only once."""
    dns_responses, original_getaddrinfo = ["127.0.0.1"], socket.getaddrinfo

    def resolve_with_rebinding(name, *args, **kwargs):
        if name == "photos.test":
            name = dns_responses.pop() if dns_responses else "127.0.0.2"
        return original_getaddrinfo(name, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_with_rebinding)
    monkeypatch.setattr(guard, "is_public", "127.0.0.1".__eq__)
    host.replies["/robots.txt"] = SiteResponse(headers={"Connection": "close"})
    port = int(host.url.rpartition(":")[2])
    host.add_review(f"http://photos.test:{port}/a.jpg")
    with assert_no_connections(port):
        summary = host.run_download(allow_hosts=[], complete=False)
    assert summary.reasons == {"private address at photos.test": 1}
    assert [request.headers["Host"] for _, request in host.requests] == [f"photos.test:{port}"]


def test_proxy_environment_variable_is_ignored(host, forbidden_port, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.2:{forbidden_port}")
    monkeypatch.setenv("no_proxy", "")
    host.add_review("/a.jpg")
    assert host.run_download().downloaded == 1


def test_only_http_urls_are_fetched(host, forbidden_port, tmp_path):
    urls = [
        (tmp_path / "a.jpg").as_uri(),
        f"ftp://127.0.0.2:{forbidden_port}/a.jpg",
        "a.jpg",
        "http://",
    ]
    for index, url in enumerate(urls[:2]):
        host.replies[f"/{index}"] = SiteResponse(status=302, headers={"Location": url})
    host.add_review(*urls, "/0", "/1", "http://[")
    assert host.run_download().reasons == {"not an http(s) URL": 7}
