"""Chooses the proxy for a URL from the environment, reading NO_PROXY as httpx2 does."""

import urllib.request
from contextlib import suppress
from ipaddress import ip_address, ip_network

from yarl import URL


def proxy_for(url: URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if "no" in proxies:
        is_exempt = any(_covers(entry.strip().lower(), url) for entry in proxies["no"].split(","))
    else:  # macOS and Windows keep a list of their own.
        is_exempt = bool(proxy and urllib.request.proxy_bypass(f"{url.raw_host}:{url.port}"))
    if is_exempt or not proxy:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, url: URL) -> bool:
    """An entry is `*`, an address, a range, or a host with an optional scheme and port."""
    host = url.raw_host or ""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    try:
        pattern = URL(entry if "://" in entry else f"all://{entry}")
    except ValueError:
        return False
    name = pattern.raw_host
    if not name or pattern.scheme not in ("all", url.scheme):
        return False
    if pattern.explicit_port not in (None, url.port):
        return False
    if name.startswith((".", "*")):
        return host.endswith(name.removeprefix("*"))
    covers_subdomains = "://" not in entry and entry != "localhost"
    return host == name or (covers_subdomains and host.endswith(f".{name}"))
