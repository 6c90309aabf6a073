"""Each experiment of the catalogue passes on the protected shop, and finds the other's weakness."""

import re

from experiments.shop.story import CATALOGUE, all_stories
from tests.harness.project import ROOT
from tests.harness.testing import cases
from tests.reference.manual import assert_worded_like, samples

HOST_ONLY = True
STORIES = all_stories()
README = ROOT / "README.md"
IN_README = STORIES[re.findall(r"\./dev shop ([\w/-]+)", README.read_text())[0]]


@cases(story=STORIES)
def test_protected(box, story):
    run = box.squall("run", *story.arguments(box, True)).exits(0, within=90)
    if story is IN_README:
        assert_worded_like(samples(README)[0], run.output)
    result = box.squall("history", "last", "--json").exits(0).result["result"]
    assert result["verdict"] == "passed"
    assert any(check["phase"] == "step" for check in result["checks"])


@cases(story=STORIES)
def test_unprotected(box, story):
    result = box.squall("run", "--json", *story.arguments(box, False)).verdict("failed", within=90)
    assert re.search(story.finding, result["reason"])


def test_every_file_has_a_story_and_is_valid_as_it_stands(desk):
    files = {path for path in CATALOGUE.glob("*/*.yaml") if path.parent.name != "demo"}
    assert files == {story.file for story in STORIES.values()}
    assert "warning" not in desk.squall("check", *sorted(files)).exits(0).output
