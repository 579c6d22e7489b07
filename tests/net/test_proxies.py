"""Which requests go through a proxy."""

import itertools
import os
import subprocess
import sys

import httpx2
import pytest
from yarl import URL

from apibelt.net.proxies import proxy_for

ENTRIES = """* a.test,* corp.test .corp.test *.corp.test CORP.test corp.test:8080 localhost ,
10.1.2.3 10.1.2.3:8080 10.0.0.0/8 10.1.2.9/24 10.9.0.0/16 ::1 [::1] [::1]:8080 fd00::/8
http://corp.test https://corp.test all://*.corp.test 10.0.0.0/99 corp.test:x""".split()
HOSTS = "corp.test api.corp.test mycorp.test localhost a.localhost 10.1.2.3 [::1] [fd00::5]".split()


@pytest.mark.parametrize("entry", ENTRIES)
def test_no_proxy_means_what_it_means_to_httpx2(entry, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", f"other.test, {entry}")
    with httpx2.Client(verify=False) as client:
        for parts in itertools.product(("http://", "https://"), HOSTS, ("", ":8080")):
            url = "".join(parts)
            is_direct = client._transport_for_url(httpx2.URL(url)) is client._transport
            assert proxy_for(URL(url)) == (None if is_direct else "http://proxy.test:3128"), url


def test_the_demo_is_never_proxied(server):
    proxied = os.environ | {"HTTP_PROXY": server.url, "NO_PROXY": "other.test"}
    done = subprocess.run([sys.executable, "-m", "apibelt", "demo"], env=proxied, stdout=-1)
    assert (done.returncode, server.seen) == (0, [])
