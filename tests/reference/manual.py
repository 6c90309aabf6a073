"""Reads the manual: its fenced blocks, its command lines, its links and its headings."""

import re
import shlex
from pathlib import Path
from typing import Iterator, NamedTuple

from tests.harness.project import ROOT

FENCE = re.compile(r"^( *)(```+|~~~+)(.*)\n((?:.*\n)*?) *\2 *$", re.MULTILINE)
PROMPT = re.compile(r"^(?:\$|\w*#) (.*(?:(?<=[\\|])\n.*)*)", re.MULTILINE)
SUBSTITUTION = re.compile(r"\$\(([^()]*)\)")
# On a busy machine, Squall has something else to say in their place.
TIMELY_PHRASES = re.compile("held afterwards|tried again every|times as long|shown after")


class Block(NamedTuple):
    place: str
    language: str
    text: str


def manual_pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page: Path) -> Iterator[Block]:
    text = page.read_text()
    for found in FENCE.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        yield Block(f"{page}:{line}", found[3].strip(), re.sub(f"(?m)^{found[1]}", "", found[4]))


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        if not re.match(r"\w+:", path):
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page: Path) -> set[str]:
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def typed(session: str) -> str:
    """What follows the prompts."""
    return "\n".join(PROMPT.findall(session))


def samples(page: Path) -> list[str]:
    """The blocks that loading cannot prove right: output, and Python."""
    texts = (re.sub(PROMPT.pattern + "\n", "", block.text, flags=re.MULTILINE)
             for block in blocks(page) if block.language in ("text", "console", "json", "python"))
    return [text for text in texts if text]


def assert_worded_like(sample: str, output: str) -> None:
    """Figures differ from run to run, and a sample may be abridged."""
    def words(text: str) -> set[str]:
        return set(re.findall(r"\b[A-Za-z_]+\b", text))

    stale = words(TIMELY_PHRASES.sub("", sample)) - words(output)
    assert not stale, f"Squall does not say {stale}:\n{output}"


def assignments(script: str) -> dict[str, str]:
    return dict(re.findall(r'(?m)^(\w+)="([^$\\"]*)"$', script))


def simple_commands(script: str, variables: dict[str, str]) -> Iterator[list[str]]:
    """The words of each command, without redirections. Only these variables expand."""
    for inner in SUBSTITUTION.findall(script):
        yield from simple_commands(inner, variables)
    script = SUBSTITUTION.sub("output", script).replace("\\\n", "")
    for name, text in variables.items():
        script = re.sub(rf"\${name}\b", text, script)
    lexer = shlex.shlex(re.sub(r"(?m)(^| )#.*| \d(?=>)", " ", script), posix=True,
                        punctuation_chars=";&|<>()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    words: list[str] = []
    for token in lexer:
        if re.fullmatch("[<>]+&?", token):
            lexer.get_token()
        elif re.fullmatch("[;&|()\n]+", token):
            yield words
            words = []
        else:
            words.append(token)
    yield words


def arguments_of(program: str, words: list[str]) -> list[str] | None:
    """If the command starts that program, perhaps through sudo or with variables set."""
    for place, word in enumerate(words):
        if Path(word).name == program:
            return words[place + 1:]
        if not re.fullmatch(r"sudo|env|exec|time|if|then|do|!|-.*|\w+=.*", word):
            break
    return None
