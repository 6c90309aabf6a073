"""The JSON Schema of an experiment. It checks keys and shapes, and leaves the rest to Squall."""

import json
import re
from typing import Any, Iterable

from tests.reference.tables import Json, sentence

SCHEMA = "experiments/schema.json"

# Squall reads every scalar as text, whatever an editor's YAML parser makes of it.
SCALAR = {"type": ["string", "number", "boolean", "null"]}
TEXTS = {"TEXT", "PATH", "REGEX", "QUERY", "PEER", "PORT", "PROBE", "ERRNO", "SIGNAL", "CODE",
         "CALL", "COUNT", "STATUS", "WINDOW", "NUMBER", "NUMBER|PERCENT", "N|PERCENT", "SIZE",
         "SIZE|PERCENT", "FLAG", "'NAME: REGEX'"}
QUANTITIES = {"DURATION", "PERCENT", "RATE", "BANDWIDTH"}
SHAPES = {"BOOL": "flag", "TARGET": "target", "NAME|TARGET": "subject", "HOSTS": "hosts",
          "SCHEDULE": "schedule", "SECRET": "secret", "NAME:VALUE": "headers", "KIND": "kind",
          "COMMAND": "words"}

# For keys that their owner reads, so that the table's type says little. Tables may differ.
NODES = {"vars": "vars", "probes": "probes", "steady": "condition", "abort": "condition",
         "until": "condition", "expect": "check", "steps": "step", "parallel": "step",
         "rollback": "step", "limits": "policy", "labels": "labels", "cron": "text",
         "random": "text", "zone": "text", "headers": "request_headers", "expect_json": "fields"}


def ref(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def branch(sort: str, then: Json, otherwise: Json) -> Json:
    """Unlike anyOf, this lets an editor point at the key that is wrong."""
    return {"if": {"type": sort}, "then": then, "else": otherwise}


def one_or_many(item: Json) -> Json:
    return branch("array", {"items": item, "minItems": 1}, item)


def map_of(value: Json) -> Json:
    return {"type": "object", "additionalProperties": value}


def word(words: list[str]) -> Json:
    """The enum is for completion. Squall ignores case, for which a pattern has no flag."""
    caseless = re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]",
                      "|".join(words).lower())
    return {"anyOf": [{"enum": words}, {"type": "string", "pattern": f"^({caseless})$"},
                      ref("variable")]}


def value(key: Json) -> Json:
    sort = key["type"]
    if key["keys"]:
        return closed(key["keys"])
    if key["choices"]:
        return word(key["choices"])
    if sort in ("VALUE", "MAP"):
        return ref(NODES[key["name"]])
    return ref("text" if sort in TEXTS else "quantity" if sort in QUANTITIES else SHAPES[sort])


def properties(keys: Iterable[Json], **shapes: str) -> Json:
    """`shapes` names the definition of any key that takes more here than its type says."""
    found = {}
    for key in keys:
        item = ref(shapes[key["name"]]) if key["name"] in shapes else value(key)
        # Draft 7 ignores whatever stands beside a $ref.
        shape = one_or_many(item) if key["list"] else {"allOf": [item]}
        found[key["name"]] = {"description": sentence(key["help"])} | shape
    return found


def closed(keys: list[Json], beside: Iterable[str] = (), **shapes: str) -> Json:
    """A map of these keys. Those `beside` them are checked elsewhere."""
    required = [key["name"] for key in keys if key["required"]]
    return ({"type": "object", "additionalProperties": False}
            | ({"required": required} if required else {})
            | {"properties": dict.fromkeys(beside, True) | properties(keys, **shapes)})


def having(*names: str) -> Json:
    return {"anyOf": [{"required": [name]} for name in names]}


def fault(description: Json) -> Json:
    tables, kinds = description["tables"], description["faults"]
    common = properties(tables["fault"], target="fault_target")
    beside = [*common, *properties(tables["step"])]

    def of_kind(name: Json, then: Json) -> Json:
        return {"if": {"properties": {"fault": name}}, "then": then}

    cases = [of_kind({"const": kind["name"]}, closed(kind["keys"], beside, peer="fault_peer")
                     | {"description": sentence(kind["summary"])}) for kind in kinds]
    any_key = sorted({key["name"] for kind in kinds for key in kind["keys"]})
    lasting = [kind["name"] for kind in kinds if not kind["instant"]]
    return {"required": ["target"], "properties": common,
            "allOf": [*cases, of_kind(ref("variable"), closed([], beside + any_key)),
                      of_kind({"enum": lasting}, {"required": ["for"]})]}


def step(description: Json) -> Json:
    common = properties(description["tables"]["step"])
    sorts = {sort["name"]: closed(sort["keys"], common) for sort in description["steps"]}
    sorts["fault"] = ref("fault")
    until = sorts.pop("until")  # Beside another action, it only ends that one.
    cases = [{"if": {"required": [name]}, "then": keys} for name, keys in sorts.items()]
    return {"type": "object", "properties": common,
            "allOf": [*cases, {"if": having(*sorts), "else": until}, having(*sorts, "until")]}


def probe(description: Json) -> Json:
    tables, kinds = description["tables"], description["probes"]
    common = properties(tables["probe"]) | {"hosts": properties(tables["step"])["hosts"]}
    cases = [{"if": {"required": [kind["name"]]}, "then": closed(kind["keys"], common)}
             for kind in kinds]
    return {"type": "object", "properties": common,
            "allOf": [*cases, having(*(kind["name"] for kind in kinds))]}


def pattern(description: Json) -> Json:
    kinds = {kind["name"]: {"description": kind["summary"]} | closed(kind["keys"])
             for kind in description["patterns"]}
    return closed([]) | {"minProperties": 1, "maxProperties": 1, "properties": kinds}


def definitions(description: Json) -> Json:
    tables, text = description["tables"], ref("text")
    everything = {"anyOf": [{"const": "everything"}, ref("variable")]}

    def map_or(keys: list[Json], otherwise: Json) -> Json:
        return branch("object", closed(keys) | {"minProperties": 1}, otherwise)

    return {
        "text": SCALAR,
        "variable": {"type": "string", "pattern": r"\$\{.+\}"},
        "quantity": {"anyOf": [{"type": "string", "not": {"pattern": "^[1-9][0-9]*$"}},
                               {"const": 0}], "description": "A number with its unit"},
        "flag": {"anyOf": [{"type": "boolean"}, word(["true", "false", "yes", "no", "on", "off"])]},
        "words": {"type": "array", "items": text, "minItems": 1},
        "condition": {"type": "string"},
        "kind": {"anyOf": [{"enum": [kind["name"] for kind in description["faults"]]},
                           ref("variable")]},
        "vars": {"type": ["object", "null"]},
        "labels": map_of(one_or_many(text)),
        "fields": map_of(text),
        "headers": branch("object", map_of(text), text),
        "request_headers": branch("object", map_of(ref("secret")), one_or_many(ref("headers"))),
        "secret": map_or(tables["secret"], text),
        "target": map_or(tables["target"], everything),
        "subject": map_or(tables["target"], text),
        "fault_target": map_or(tables["target"] + tables["command_target"], everything),
        "fault_peer": map_or(tables["peer_hosts"], text),
        "hosts": map_or(tables["selector"], one_or_many(text)),
        "schedule": map_or(tables["schedule"], text),
        "policy": closed(tables["policy"], protect="subject") | {"type": ["object", "null"]},
        "probes": map_of(probe(description)) | {"type": ["object", "null"]},
        "check": branch("object", pattern(description), ref("condition")),
        "step": step(description),
        "fault": fault(description),
    }


def laid_out(node: Any, indent: str = "") -> str:
    """JSON with a line for each key of an experiment, so that a diff shows what changed."""
    line = json.dumps(node)
    is_key = isinstance(node, dict) and next(iter(node), None) == "description"
    if len(line) <= 80 or not isinstance(node, (dict, list)) or (
            is_key and '"properties"' not in line):
        return line
    inner = indent + " "
    if isinstance(node, list):
        items, ends = [laid_out(item, inner) for item in node], "[]"
    else:
        items, ends = [f'"{name}": {laid_out(item, inner)}' for name, item in node.items()], "{}"
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{ends[1]}"


def schema_text(description: Json) -> str:
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A Squall experiment",
               "$comment": "Generated by ./dev reference from the parameter tables."}
    body = closed(description["tables"]["experiment"]) | {"definitions": definitions(description)}
    return laid_out(heading | body) + "\n"
