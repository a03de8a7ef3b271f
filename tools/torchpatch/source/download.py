"""Every download. A file counts only by its SHA-256, and is kept in the cache."""

import base64
import contextlib
import http.client
import netrc
import shutil
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable
from pathlib import Path

from torchpatch import environments, files, log
from torchpatch.cache import Cache
from torchpatch.errors import Failure

PATIENCE = 60.0
"""Seconds for which a server may stay silent, unless pip's `timeout` says otherwise."""
_PAUSES = (1, 4)


class Unavailable(Failure):
    """An address gave no file."""


def cached(cache: Cache, name: str, sha256: str) -> Path | None:
    """The file, if it is in the cache: by our hand, or by the user's under any name."""
    path = cache.downloads / name
    others = sorted(cache.downloads.glob("[!.]*"), key=lambda one: one != path)
    return next((one for one in others if one.is_file() and checksum(cache, one) == sha256), None)


def obtain(
    cache: Cache, name: str, sha256: str, addresses: Callable[[], Iterable[str]], *advice: str
) -> Path:
    """The cached file, or else that from the first of `addresses()` that has the right one."""
    if found := cached(cache, name, sha256):
        return found
    path = cache.downloads / name
    with cache.locked(path):
        if found := cached(cache, name, sha256):
            return found
        if path.exists() and path not in (item.path for item in cache.items()):
            raise Failure(
                _mismatch(str(path), sha256, checksum(cache, path)),
                "Delete the file to download it again, or correct the pin.",
            )
        if cache.offline:
            raise Failure(
                f"{name} is {'damaged' if path.exists() else 'not'} in the cache,"
                " and OFFLINE=1 forbids downloading it",
                f"Run `make fetch` with a network, or put the file in {cache.downloads}",
            )
        log.info(f"Downloading {name}")
        reasons = []
        with files.replacing(path) as partial:
            for address in addresses():
                try:
                    save(address, partial)
                except Unavailable as error:
                    reasons.append(error.cause)
                    continue
                if (actual := files.sha256(partial)) == sha256:
                    cache.mark(path)
                    return path
                reasons.append(_mismatch(log.without_secrets(address), sha256, actual))
            by_hand = f"Run this again, or put the file in {cache.downloads}"
            raise Failure(f"could not download {name}", *reasons, by_hand, *advice)


def checksum(cache: Cache, path: Path) -> str:
    """A file's SHA-256, computed again whenever the file has changed in any way."""
    stamp, record = files.stamp(path), cache.checksums / f"{path.name}.json"
    known = files.read_json(record)
    if known.get("stamp") != stamp:
        known = {"stamp": stamp, "sha256": files.sha256(path)}
        files.write_json(record, known)
    return str(known["sha256"])


def save(address: str, destination: Path) -> str:
    """Write what is at `address`, with pip's proxy and certificates. Return where it was found."""
    settings = environments.pip_settings()
    patience = float(settings.get("timeout") or settings.get("default-timeout") or PATIENCE)
    pauses = iter(_PAUSES)
    while True:
        try:
            with (
                _opener(address).open(_request(address), timeout=patience) as response,
                destination.open("wb") as file,
            ):
                shutil.copyfileobj(response, file, 1 << 20)
                if getattr(response, "length", 0):
                    raise ConnectionError("the connection ended in the middle of the file")
                return str(response.url)
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            busy = isinstance(error, urllib.error.HTTPError) and error.code in (429, 502, 503, 504)
            cut_off = isinstance(reason, ConnectionError | http.client.IncompleteRead)
            if not (busy or cut_off) or (pause := next(pauses, None)) is None:
                raise Unavailable(log.without_secrets(f"{address}: {reason}")) from None
            time.sleep(pause)


def _opener(address: str) -> urllib.request.OpenerDirector:
    settings = environments.pip_settings()
    context = ssl.create_default_context()
    if "cert" in settings:
        context.load_verify_locations(settings["cert"])
    if "client-cert" in settings:
        context.load_cert_chain(settings["client-cert"])
    parts = urllib.parse.urlsplit(address)
    trusted = settings.get("trusted-host", "").split()
    if parts.hostname in trusted or parts.netloc.rpartition("@")[2] in trusted:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    proxies = dict.fromkeys(("http", "https"), settings["proxy"]) if "proxy" in settings else None
    return urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=context), urllib.request.ProxyHandler(proxies)
    )


def _request(address: str) -> urllib.request.Request:
    parts = urllib.parse.urlsplit(address)
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host, fragment="").geturl())
    request.add_header("User-Agent", "torchpatch")
    login = urllib.parse.unquote(login)
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if not login and (known := netrc.netrc().authenticators(parts.hostname or "")):
            login = f"{known[0]}:{known[2]}"
    if login:
        token = base64.b64encode((login if ":" in login else f"{login}:").encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    return request


def _mismatch(what: str, pinned: str, actual: str) -> str:
    return f"{what} does not have the pinned checksum\npinned: {pinned}\nactual: {actual}"
