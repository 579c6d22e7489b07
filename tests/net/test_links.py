"""Reading the Link header."""

import random

from apibelt.net.models import linked

PIECES = ["<", ">", '"', "\\", ";", ",", " ", "=", "rel", "next", "; rel=next", "<x>", "北"]


def noise(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(12)))


def test_a_link_is_found_whatever_the_quoted_text_around_it_holds():
    rng = random.Random(1)
    for _ in range(2000):
        relations = rng.choices(["next", '"next"', '"prev NEXT"', "prev", '"nextish"'], k=3)
        links = []
        for number, relation in enumerate(relations):
            title = noise(rng).replace("\\", "\\\\").replace('"', '\\"')
            parameters = rng.sample([f'title="{title}"', f"Rel = {relation}", "flag"], 3)
            links.append("; ".join([f"</p;{number},>", *parameters]))
        found = [n for n, each in enumerate(relations) if each not in ("prev", '"nextish"')]
        assert linked(", ".join(links), "next") == (f"/p;{found[0]}," if found else None)


def test_junk_gives_nothing_or_one_of_its_own_targets():
    rng = random.Random(2)
    for header in (noise(rng) for _ in range(5000)):
        assert (target := linked(header, "next")) is None or f"<{target}>" in header


def test_only_a_links_first_rel_counts():
    assert linked("<a>; rel=prev; rel=next", "next") is None
