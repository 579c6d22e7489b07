"""Reads the Link header (RFC 8288)."""

import re

_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_RELATIONS = re.compile(r";\s*rel\s*=\s*(?:\"([^\"]*)\"|([^\s;,]*))", re.IGNORECASE)


def linked(header: str, relation: str) -> str | None:
    """The first target with this relation. Some APIs link to a page that they mark as empty."""
    for target, attributes in _LINK.findall(header):
        found = _RELATIONS.search(attributes)
        if (
            found
            and relation in (found[1] or found[2] or "").lower().split()
            and 'results="false"' not in attributes
        ):
            return str(target)
    return None
