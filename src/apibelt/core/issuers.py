"""Knows where an OAuth2 provider publishes its endpoints and keys."""

import re


def metadata_urls(issuer: str) -> tuple[str, str]:
    """The addresses by OpenID discovery and by RFC 8414, which puts the issuer's path last."""
    issuer = issuer.rstrip("/")
    by_rfc = re.sub(r"://[^/]*", r"\g<0>/.well-known/oauth-authorization-server", issuer, count=1)
    return f"{issuer}/.well-known/openid-configuration", by_rfc
