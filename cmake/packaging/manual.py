"""Writes the man pages, the completions, the commented policy and the copyright file.

Usage: manual.py SQUALL FOLDER LLHTTP_COPYRIGHT DYGRAPHS_COPYRIGHT

Commands, flags and keys come from `squall describe`, and the rest from templates/.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any, Iterable, Iterator

HERE = Path(__file__).parent

# A command, fault, flag or key, as `squall describe` gives it.
Entry = dict[str, Any]


def fill(template: str, **parts: str) -> str:
    text = (HERE / "templates" / template).read_text()
    return re.sub(r"(?: *#)?@([A-Z]+)@", lambda match: parts[match[1].lower()].rstrip(), text)


def explain(key: Entry) -> str:
    remarks = [(key["required"], "required"),
               (key["choices"], "one of " + ", ".join(key["choices"])),
               (key["default"], f"default {key['default']}"),
               (key["ramp"], "may ramp, as FROM..TO"),
               (key["list"], "repeatable" if "flag" in key else "one, or a list")]
    said = "; ".join(remark for applies, remark in remarks if applies)
    return f"{key['help']} ({said})" if said else str(key["help"])


def escape(text: str) -> str:
    """For scdoc, which also reads markup into the first character of a line."""
    return re.sub(r"([\\*_]|^[-.#|\[`;])", r"\\\1", text)


def definition(term: str, meaning: str, indent: str = "") -> str:
    return f"{indent}{term}\n{indent}\t{escape(meaning)}\n\n"


def flag_definition(flag: Entry, indent: str = "") -> str:
    value = "" if flag["switch"] else f" _{escape(flag['type'])}_"
    return definition(f"*{flag['flag']}*{value}", explain(flag), indent)


def command_page(command: Entry, faults: list[Entry]) -> Iterator[str]:
    name = command["name"]
    operands = f" {escape(command['operands'])}" if command["operands"] else ""
    program = " [-- COMMAND...]" if command["runs_program"] else ""
    yield f"squall-{name}(1)\n\n# NAME\n\nsquall-{name} - {escape(command['summary'])}\n\n"
    yield f"# SYNOPSIS\n\n*squall {name}*{operands} [OPTIONS]{program}\n\n"
    yield f"# DESCRIPTION\n\n{escape(command['details'])}\n\n"
    for section in dict.fromkeys(flag["section"] for flag in command["flags"]):
        yield f"# {section.upper()}\n\n"
        yield from (flag_definition(flag) for flag in command["flags"]
                    if flag["section"] == section)
    if name == "inject":
        yield "# KINDS\n\n"
        for fault in faults:
            yield f"## {fault['name']}\n\n{escape(fault['summary'])}.\n\n"
            yield from map(flag_definition, fault["flags"])
    yield "# SEE ALSO\n\n*squall*(1)\n"


def man_pages(tables: Entry) -> Iterator[tuple[str, str]]:
    commands = "".join(definition(f"*squall-{command['name']}*(1)", command["summary"])
                       for command in tables["commands"])
    yield "man1/squall.1", fill("squall.1.scd", commands=commands)
    for command in tables["commands"]:
        yield f"man1/squall-{command['name']}.1", "".join(command_page(command, tables["faults"]))
    keys = "".join(definition(f"*{escape(key['name'])}*: _{key['type']}_", explain(key))
                   for key in tables["tables"]["policy"])
    yield "man5/squall-policy.5", fill("squall-policy.5.scd", keys=keys)


def policy(keys: list[Entry]) -> str:
    lines = []
    for key in keys:
        lines += ["#", f"# {key['name']}: {key['type']}"]
        lines += textwrap.wrap(explain(key), 99, initial_indent="#     ",
                               subsequent_indent="#     ")
    return fill("policy.yaml", keys="\n".join(lines))


def first_operands(command: Entry, faults: list[Entry]) -> dict[str, str]:
    """The fixed words that the command's first operand may be, and what each means."""
    if command["name"] == "inject":
        return {fault["name"]: fault["summary"] for fault in faults}
    verbs = re.match(r"[a-z|]+", command["operands"] or "")
    return dict.fromkeys(verbs[0].split("|") if verbs else [], "")


def bash_contexts(tables: Entry) -> Iterator[tuple[str, Iterable[str]]]:
    owners = tables["commands"] + tables["faults"]
    yield "squall", ["--version"]
    yield "commands", [command["name"] for command in tables["commands"]]
    yield "valued", sorted({flag["flag"] for owner in owners for flag in owner["flags"]
                            if not flag["switch"]})
    for command in tables["commands"]:
        yield f"{command['name']} operands", first_operands(command, tables["faults"])
    for owner in owners:
        yield owner["name"], [flag["flag"] for flag in owner["flags"]]
        for flag in owner["flags"]:
            yield f"{owner['name']} {flag['flag']}", flag["choices"]


def zsh_flag(flag: Entry) -> str:
    meaning = re.sub(r"([][\\:])", r"\\\1", flag["help"])
    spec = ("*" if flag["list"] else "") + flag["flag"]
    if flag["switch"]:
        return f"{spec}[{meaning}]"
    action = "_files" if flag["type"] in ("TEXT", "PATH") else " "
    if flag["choices"]:
        action = f"({' '.join(flag['choices'])})"
    label = flag["type"].lower().replace(":", r"\:")
    return f"{spec}=[{meaning}]:{label}:{action}"


def zsh_contexts(tables: Entry) -> Iterator[tuple[str, Iterable[str]]]:
    yield "commands", [f"{entry['name']}:{entry['summary']}" for entry in tables["commands"]]
    for command in tables["commands"]:
        name, specs = command["name"], [*map(zsh_flag, command["flags"])]
        if words := first_operands(command, tables["faults"]):
            yield f"{name} operands", [f"{word}:{words[word]}".rstrip(":") for word in words]
            specs.append(f'1: :{{_squall_offer "{name} operands"}}')
        elif "FILE" in (command["operands"] or ""):
            specs.append("*:file:_files")
        yield name, specs
    for fault in tables["faults"]:
        yield fault["name"], [*map(zsh_flag, fault["flags"])]


def cases(contexts: Iterable[tuple[str, Iterable[str]]], action: str) -> str:
    return "".join(f"    '{context}') {action.format(shlex.join(words))} ;;\n"
                   for context, words in contexts if words)


def llhttp_notice(debian_copyright: str) -> str:
    """Debian's file is that of a larger source, of which llhttp is one part."""
    paragraphs = debian_copyright.split("\n\n")
    [files] = [text for text in paragraphs if text.startswith("Files: llhttp/*")]
    holders, name = files[files.index("Copyright:"):].split("\nLicense: ")
    [licence] = [text for text in paragraphs if text.startswith(f"License: {name}\n")]
    return holders + "\n\n" + re.sub(r"(?m)^ (\.$)?", "", licence.partition("\n")[2])


def main(squall: Path, folder: Path, llhttp: Path, dygraphs: Path) -> None:
    tables = json.loads(subprocess.check_output([squall, "describe"]))
    shutil.rmtree(folder, ignore_errors=True)
    for name, source in man_pages(tables):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(subprocess.check_output(["scdoc"], input=source.encode()))
    texts = {
        "squall.bash": fill("squall.bash", cases=cases(bash_contexts(tables), "echo {}")),
        "squall.zsh": fill("squall.zsh", cases=cases(zsh_contexts(tables), "reply+=({})")),
        "policy.yaml": policy(tables["tables"]["policy"]),
        # Last, as the build takes it for the sign that all are there.
        "copyright": fill("copyright", squall=(HERE / "../../LICENSE").read_text(),
                          llhttp=llhttp_notice(llhttp.read_text()), dygraphs=dygraphs.read_text()),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
