import hashlib
import os

from mtcom import file_hashes
from mtcom.file_hashes import hash_file


def test_cached_hash_is_reused_until_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("MTCOM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(file_hashes, "MIN_CACHED_BYTES", 0)
    path = tmp_path / "data"
    path.write_bytes(b"first")
    assert hash_file(path) == hashlib.sha256(b"first").hexdigest()
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        assert hash_file(path) == hashlib.sha256(b"first").hexdigest()

    stat = path.stat()
    while path.stat().st_ctime_ns == stat.st_ctime_ns:  # until the file system's clock ticks
        path.write_bytes(b"other")
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert hash_file(path) == hashlib.sha256(b"other").hexdigest()
