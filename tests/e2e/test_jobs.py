"""Whole jobs on a real Gitea stay within their turns and characters."""

from benchmarks.jobs import measure_gitea

BUDGETS = {
    "Count the labels of 140 issues": 9000,
    "Export them as CSV": 8000,
    "Move a 2 MB file up twice, and down": 13_000,
    "Find and close 35 issues": 16_000,
    "Find the top label, by script": 8000,
    "Find and close 35 issues, by script": 11_000,
}


def test_whole_jobs_fit_their_budgets(gitea, tmp_path):
    done = measure_gitea(gitea, tmp_path)
    assert {
        name: done[name].characters for name in BUDGETS if done[name].characters > BUDGETS[name]
    } == {}
    assert max(each.turns for each in done.values()) <= 3
