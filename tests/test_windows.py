"""What Windows does differently, simulated. Nothing here has run on Windows itself."""

import errno
import signal
import socket
import subprocess
import sys

import pytest

from gatecap import SetupError
from gatecap_client.cli import expand_wildcards
from gatecap_serving.addresses import listen
from support.gateway import photo, running_gateway, site_with

LIKE_WINDOWS = """
import asyncio, mimetypes, os, signal
del asyncio.SelectorEventLoop.add_signal_handler, os.sched_getaffinity
signal.SIGBREAK = signal.SIGUSR1
for suffix in (".js", ".css", ".html"):  # as some programs leave the registry
    mimetypes.add_type("text/plain", suffix)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="simulates Windows on Linux")
def test_the_gateway_serves_its_page_and_drains_on_ctrl_break(toy_bundle, tmp_path):
    with running_gateway(toy_bundle, env=site_with(LIKE_WINDOWS, tmp_path)) as gateway:
        assert gateway.post(photo()).is_success
        for path, kind in {
            "/": "text/html",
            "/static-offline-docs/swagger-ui.css": "text/css",
        }.items():
            assert gateway.get(path).headers["Content-Type"].startswith(kind)
        gateway.process.send_signal(signal.SIGUSR1)
        assert gateway.process.wait(60) == 0
        assert gateway.events("draining")


@pytest.mark.parametrize(
    ("number", "cause"),
    [(10048, "Only one usage of each socket address"), (errno.ENOEXEC, "Nodename not known")],
    ids=["a port in use on Windows", "an unknown host on macOS"],
)
def test_a_failure_to_listen_is_in_the_systems_own_words(monkeypatch, number, cause):
    def bind(*_):
        raise OSError(number, cause)

    monkeypatch.setattr(socket.socket, "bind", bind)
    with pytest.raises(SetupError, match=f":80: {cause.lower()}. Choose another --http-port"):
        listen("127.0.0.1", 80, "--http-port")


def test_wildcards_are_expanded_in_paths_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("a1.jpg", "a[1].jpg", "b.png", "c.png"):
        (tmp_path / name).touch()
    kept = ["a[1].jpg", "*.gif", "$HOME", "--exclude", "*.png", "--cors-origin", "*", "--ban=*"]
    assert list(expand_wildcards(["*.png", "~/b.png", *kept])) == [
        *("b.png", "c.png", str(tmp_path / "b.png")),
        *kept,
    ]


def test_redirected_results_are_utf8_whatever_the_code_page(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    script = "from gatecap_client import cli; cli._run = lambda: print('\\u732b'); cli.main()"
    assert subprocess.check_output([sys.executable, "-c", script]).decode().strip() == "猫"
