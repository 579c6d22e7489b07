"""Every Python example in the manual runs, in order, against the demo API and a scripted model."""

import json
import re
from pathlib import Path

import pytest

import apibelt
from apibelt import demo
from tests.support.documents import NOTES, document, operation
from tests.support.fake_model import FakeModel

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [each for each in PAGES if blocks(each, "python")], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with demo.serve() as url, apibelt.load(url) as api, FakeModel() as fake:
        client = fake.client()
        monkeypatch.setenv("OPENAI_BASE_URL", str(client.base_url))
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        scope = {"apibelt": apibelt, "url": url, "api": api, "client": client, "model": fake.name}
        scope |= {"token": "token", "messages": [{"role": "user", "content": "北京天气?"}]}
        for block in blocks(page, "python"):
            exec(block.replace("https://example.com/openapi.json", url), scope)


def test_the_config_example_opens(tmp_path, server, monkeypatch):
    (text,) = blocks(ROOT / "docs" / "reference" / "sources.md", "yaml")
    names = {"GET /a": operation("issueListIssues", tags=["issue"]), "GET /b": operation("repoGet")}
    server.files["/swagger.v1.json"] = document(names)
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs" / "billing.yaml").write_text(json.dumps(NOTES))
    (tmp_path / "c.yaml").write_text(text.replace("https://git.example.com", server.url))
    for name in ("GIT_TOKEN", "BILLING_SECRET"):
        monkeypatch.setenv(name, "secret")
    with apibelt.Toolbox.from_config(tmp_path / "c.yaml") as api:
        assert api.services == ["git", "billing"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")
    ):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(
                r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE
            )
            assert anchor in [
                heading.lower().replace("`", "").replace(" ", "-") for heading in headings
            ]
