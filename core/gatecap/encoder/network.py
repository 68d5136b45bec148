"""Reaching the hub through the user's proxies, and saying what stood in the way."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from huggingface_hub import constants, get_session
from huggingface_hub.errors import HfHubHTTPError


@contextmanager
def usable_proxies() -> Iterator[None]:
    """The hub's client fails at any SOCKS proxy that it cannot set up, even one it would not use.

    It has no setting against that, so such a proxy is out of the environment for a while.
    """
    hidden = {}
    with suppress(OSError):  # a bad SSL_CERT_FILE, which the download will meet too
        try:
            get_session()
        except (ImportError, ValueError):
            unused = {f"{x}_proxy" for x in ("all", "http", "https")} - {_proxy()[0]}
            names = [x for x in os.environ if x.lower() in unused and _is_socks(os.environ[x])]
            hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def is_lasting(error: BaseException) -> bool:
    """Whether the fault is in this machine's set-up, so that another try would meet it again."""
    kinds = (ImportError, ValueError, FileNotFoundError)  # an untrusted certificate is the second
    return any(isinstance(cause, kinds) for cause in _causes(error))


def explain(error: BaseException) -> str:
    """The cause and what to do, as the start of a sentence. No proxy's password is in it."""
    variable, proxy = _proxy()
    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set. Unset it"
    for cause in _causes(error):
        if isinstance(cause, HfHubHTTPError):
            return _refusal(cause.response.status_code)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                f"the server's certificate is not trusted ({cause.verify_message}). If your "
                "network inspects TLS, set SSL_CERT_FILE to its authority's certificate"
            )
        if isinstance(cause, ImportError) and _is_socks(proxy):
            return f"{variable} names a SOCKS proxy. Run `pip install socksio`"
        if isinstance(cause, ImportError):
            return f"a package is missing ({cause}). Install it"
        if isinstance(cause, ValueError) and "proxy" in str(cause):
            return "a proxy's address must start with http://, https:// or socks5://. Mend it"
    if isinstance(error, FileNotFoundError | ssl.SSLError) and os.getenv("SSL_CERT_FILE"):
        return f"SSL_CERT_FILE is no file of certificates ({error.strerror}). Mend it"
    failure = error.__cause__ or error  # The client wraps some errors in "not found locally".
    said = str(failure) or type(failure).__name__
    if proxy:
        return f"the connection through the proxy in {variable} failed ({said}). Check that proxy"
    return f"the connection failed ({said}). Connect to the network"


def _refusal(status: int) -> str:
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return (
            f"the server refused access ({status}). Mend or remove the token in HF_TOKEN or from "
            "`hf auth login`,"
        )
    if status == HTTPStatus.NOT_FOUND:
        return f"{constants.ENDPOINT} does not have it (404). Check HF_ENDPOINT"
    return f"the server answered {status}. Wait a little"


def _proxy() -> tuple[str, str]:
    """The variable that names the proxy for the hub, and its value. Both are empty for none."""
    hub, proxies = urlsplit(constants.ENDPOINT), getproxies()
    scheme = hub.scheme if hub.scheme in proxies else "all"
    if scheme not in proxies or proxy_bypass(hub.netloc):
        return "", ""
    return f"{scheme}_proxy", proxies[scheme]


def _is_socks(proxy: str) -> bool:
    return proxy.lower().startswith("socks")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
