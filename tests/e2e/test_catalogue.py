"""Each experiment of the catalogue passes on the protected shop, and finds the other's weakness."""

import re

from experiments.shop.story import CATALOGUE, all_stories
from tests.harness.testing import cases

HOST_ONLY = True
STORIES = all_stories()


@cases(story=STORIES)
def test_protected(box, story):
    result = box.squall("run", "--json", *story.arguments(box, True)).verdict("passed", within=90)
    assert any(check["phase"] == "step" for check in result["checks"])


@cases(story=STORIES)
def test_unprotected(box, story):
    result = box.squall("run", "--json", *story.arguments(box, False)).verdict("failed", within=90)
    assert re.search(story.finding, result["reason"])


def test_every_file_has_a_story_and_is_valid_as_it_stands(desk):
    files = {path for path in CATALOGUE.glob("*/*.yaml") if path.parent.name != "demo"}
    assert files == {story.file for story in STORIES.values()}
    assert "warning" not in desk.squall("check", *sorted(files)).exits(0).output
