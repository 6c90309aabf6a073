"""Writes docs/reference/ and experiments/schema.json."""

from tests.harness.project import ROOT
from tests.reference.pages import FOLDER, pages
from tests.reference.schema import SCHEMA, schema_text
from tests.reference.tables import describe


def generated() -> dict[str, str]:
    """The text of each file, by its path from the root."""
    description = describe()
    return pages(description) | {SCHEMA: schema_text(description)}


if __name__ == "__main__":
    files = generated()
    (ROOT / FOLDER).mkdir(exist_ok=True)
    for page in (ROOT / FOLDER).glob("*.md"):
        page.unlink()
    for name, text in files.items():
        (ROOT / name).write_text(text, encoding="utf-8")
