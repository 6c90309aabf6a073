"""What `squall describe` says of the parameter tables."""

import json
import subprocess
from typing import Any

from tests.harness.project import SQUALL

Json = dict[str, Any]


def describe() -> Json:
    description: Json = json.loads(subprocess.check_output([SQUALL, "describe"]))
    return description


def sentence(text: str) -> str:
    return text[0].upper() + text[1:]
