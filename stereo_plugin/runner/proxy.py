"""QGIS's proxy, for the programs that download the engine."""

from __future__ import annotations

import secrets
import select
import socket
import struct
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import quote, urlsplit

from qgis.core import QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy

_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 16
# From SOCKS 5 (RFC 1928) and its login (RFC 1929).
_VERSION, _NO_LOGIN, _LOGIN, _LOGIN_VERSION, _CONNECT = 5, 0, 2, 1, 1
_IPV4, _HOST_NAME, _IPV6 = 1, 3, 4


@contextmanager
def proxy_variables() -> Iterator[dict[str, str]]:
    """Environment variables, since anyone can read a command line. They hold within the block.

    pip speaks SOCKS only with a package that QGIS lacks, so it gets an HTTP proxy that relays.
    """
    manager = QgsNetworkAccessManager.instance()
    manager.setupDefaultProxyAndCache()
    proxy = manager.fallbackProxy()
    exempt = ",".join(urlsplit(url).hostname or url for url in manager.noProxyList() if url)

    def variables(host: str, port: int, user: str, password: str) -> dict[str, str]:
        login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if user else ""
        address = f"http://{login}{host}:{port}"
        return {"http_proxy": address, "https_proxy": address, "no_proxy": exempt}

    if not proxy.hostName():
        yield {}
    elif proxy.type() != QNetworkProxy.ProxyType.Socks5Proxy:
        yield variables(proxy.hostName(), proxy.port(), proxy.user(), proxy.password())
    else:
        with _Relay(proxy) as relay:
            Thread(target=relay.serve_forever, daemon=True).start()
            try:
                yield variables("127.0.0.1", relay.server_port, *relay.login)
            finally:
                relay.shutdown()


class _Relay(ThreadingHTTPServer):
    """An HTTP proxy in front of a SOCKS proxy. Its login keeps this machine's other users out."""

    def __init__(self, proxy: QNetworkProxy) -> None:
        super().__init__(("127.0.0.1", 0), _Request)
        self.login = "installer", secrets.token_hex()
        self._socks = proxy.hostName(), proxy.port()
        self._socks_login = proxy.user(), proxy.password()

    @contextmanager
    def connection(self, host: str, port: int) -> Iterator[socket.socket]:
        """A socket to `host`, whose name the SOCKS proxy resolves."""
        with socket.create_connection(self._socks, _TIMEOUT_SECONDS) as link:
            answers = link.makefile("rb", buffering=0)

            def exchange(request: bytes, size: int) -> bytes:
                link.sendall(request)
                answer = b"".join(answers.read(1) for _ in range(size))
                if len(answer) < size:
                    raise ConnectionError
                return answer

            if exchange(bytes([_VERSION, 2, _NO_LOGIN, _LOGIN]), 2)[1] == _LOGIN:
                login = bytes([_LOGIN_VERSION]) + b"".join(map(_counted, self._socks_login))
                if exchange(login, 2)[1]:
                    raise ConnectionRefusedError
            request = bytes([_VERSION, _CONNECT, 0, _HOST_NAME]) + _counted(host)
            _, refusal, _, kind = exchange(request + struct.pack("!H", port), 4)
            if refusal:
                raise ConnectionRefusedError
            address_bytes = {_IPV4: 4, _IPV6: 16}.get(kind) or exchange(b"", 1)[0]
            exchange(b"", address_bytes + 2)  # the proxy's own address and port
            yield link


class _Request(BaseHTTPRequestHandler):
    server: _Relay

    def do_CONNECT(self) -> None:
        expected = b"Basic " + b64encode(":".join(self.server.login).encode())
        if not secrets.compare_digest(
            self.headers.get("Proxy-Authorization", "").encode(), expected
        ):
            self.send_error(HTTPStatus.PROXY_AUTHENTICATION_REQUIRED)
            return
        is_tunnel = self.command == "CONNECT"
        url = urlsplit(f"//{self.path}" if is_tunnel else self.path)
        try:
            with self.server.connection(url.hostname or "", url.port or 80) as link:
                if is_tunnel:
                    self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    link.sendall(self._forwarded_head())
                _relay(self.connection, link)
        except OSError:
            self.send_error(HTTPStatus.BAD_GATEWAY, "The SOCKS proxy made no connection")

    do_GET = do_HEAD = do_CONNECT  # for an index without TLS

    def log_message(self, *_: object) -> None:
        """QGIS on Windows has no standard error."""

    def _forwarded_head(self) -> bytes:
        path = urlsplit(self.path)._replace(scheme="", netloc="").geturl()
        dropped = ("proxy-authorization", "connection")
        lines = [
            f"{key}: {text}" for key, text in self.headers.items() if key.lower() not in dropped
        ]
        head = [f"{self.command} {path} HTTP/1.1", *lines, "Connection: close", "", ""]
        return "\r\n".join(head).encode("latin-1")


def _counted(text: str) -> bytes:
    return bytes([len(text.encode())]) + text.encode()


def _relay(first: socket.socket, second: socket.socket) -> None:
    """Copies both ways until one side closes."""
    with suppress(OSError):
        while True:
            for source in select.select([first, second], [], [])[0]:
                if not (chunk := source.recv(_CHUNK_BYTES)):
                    return
                (second if source is first else first).sendall(chunk)
