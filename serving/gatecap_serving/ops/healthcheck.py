"""The image's health check, which has no curl: `python -m gatecap_serving.ops.healthcheck [PORT]`.

It exits with 0 if the gateway on this host is ready, with TLS or without.
"""

import ssl
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection

_TIMEOUT = 10.0


def is_ready(port: int = 8080) -> bool:
    # The certificate names the public host and not loopback, and nothing secret is sent.
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    for connection in (  # in this order, since a gateway without TLS would log the handshake
        HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT),
        HTTPSConnection("127.0.0.1", port, timeout=_TIMEOUT, context=trusting),
    ):
        with closing(connection), suppress(OSError, HTTPException):
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
    return False


if __name__ == "__main__":
    sys.exit(not is_ready(*map(int, sys.argv[1:])))
