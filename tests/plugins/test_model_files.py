"""The download of published weights, from a loopback server."""

import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import harness
from harness.contracts import ModelFile

CONTENT = b"weights"


@pytest.fixture
def model_file(tmp_path, monkeypatch):
    """Return a file whose URL serves `tmp_path / "served"`."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HARNESS_MODEL_DIR", str(tmp_path / "models"))
        url = f"http://127.0.0.1:{server.server_port}/served"
        yield ModelFile("weights.pt", url, hashlib.sha256(CONTENT).hexdigest())
        server.shutdown()


def test_fetch_downloads_once_and_replaces_corrupt_file(model_file, tmp_path):
    (tmp_path / "served").write_bytes(CONTENT)
    path = model_file.fetch()
    path.write_bytes(b"truncated")
    assert model_file.fetch().read_bytes() == CONTENT
    (tmp_path / "served").unlink()
    assert model_file.fetch() == path


def test_fetch_extracts_archive_member(model_file, tmp_path):
    with zipfile.ZipFile(tmp_path / "served", "w") as archive:
        archive.writestr("inner.pt", CONTENT)
    with pytest.raises(harness.HarnessError, match=r"other\.pt in http"):
        replace(model_file, archive_member="other.pt").fetch()
    assert replace(model_file, archive_member="inner.pt").fetch().read_bytes() == CONTENT


@pytest.mark.parametrize("is_served", [False, True], ids=["unavailable", "wrong_checksum"])
def test_fetch_error_names_url_and_path(is_served, model_file, tmp_path):
    if is_served:
        (tmp_path / "served").write_bytes(b"other")
    with pytest.raises(harness.HarnessError) as error:
        model_file.fetch()
    assert model_file.url in str(error.value)
    assert str(tmp_path / "models" / model_file.name) in str(error.value)
    assert not list((tmp_path / "models").iterdir())
