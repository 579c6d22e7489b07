"""Fills a Gitea and a Prefect with the same seeded data for every run of the jobs."""

import random
from collections import Counter

import apibelt

REPO = {"owner": "demo", "repo": "web"}
ISSUES, OLD_ISSUES, FLOW_RUNS = 140, 35, 450

_LABELS = ["bug", "feature", "docs", "question", "performance"]
_WORDS = "login page export slow crash search button report mail sync cache upload".split()


def _call(api, name, arguments):
    result = api.call(name, arguments)
    assert not result.is_error, result.content
    return result.data


def fill_gitea(gitea):
    """Returns how often each label is used."""
    rng, used = random.Random(1), Counter()
    with apibelt.load(gitea.spec, auth=gitea.token, allow="write") as api:
        _call(api, "createCurrentUserRepo", {"body": {"name": REPO["repo"], "auto_init": True}})
        ids = {
            name: _call(
                api, "issueCreateLabel", REPO | {"body": {"name": name, "color": "#aabbcc"}}
            )["id"]
            for name in _LABELS
        }
        for number in range(ISSUES):
            labels = set(rng.choices(_LABELS, weights=[5, 3, 2, 1, 1], k=2))
            used.update(labels)
            title = " ".join(rng.sample(_WORDS, 4)).capitalize()
            issue = {
                "title": f"[v1] {title}" if number % (ISSUES // OLD_ISSUES) == 0 else title,
                "body": " ".join(rng.choices(_WORDS, k=60)),
                "labels": sorted(ids[name] for name in labels),
            }
            _call(api, "issueCreateIssue", REPO | {"body": issue})
    return used


def fill_prefect(url, auth):
    """Returns how many runs are in each state."""
    rng, states = random.Random(1), Counter()
    with apibelt.load(f"{url}/openapi.json", base_url=url, auth=auth, allow="write") as api:
        names = {f"{tool.method} {tool.path}": tool.name for tool in api}
        flow = _call(api, names["POST /flows/"], {"body": {"name": "nightly"}})
        for number in range(FLOW_RUNS):
            (state,) = rng.choices(["COMPLETED", "FAILED", "CRASHED"], weights=[8, 2, 1])
            states[state] += 1
            run = {"flow_id": flow["id"], "name": f"run-{number}", "state": {"type": state}}
            _call(api, names["POST /flow_runs/"], {"body": run})
    return states
