#!/usr/bin/python3
"""Says whether a store has caught up with its source. Each is a URL that gives {id: record}.

The source may go on growing: only the records that it has at the start are waited for.
The exit status is 0 if they agree, 1 if they do not, and 2 if they could not be compared.
"""

import argparse
import http.client
import json
import sys
import time
import urllib.request

Records = dict[str, object]

SHOWN = 5


def fetch(url: str) -> Records:
    with urllib.request.urlopen(url, timeout=10) as response:
        records = json.load(response)
    if not isinstance(records, dict):
        raise ValueError("a store did not give a JSON object")
    return records


def compare(source_url: str, copy_url: str, patience: float) -> list[str]:
    """A line for each record that is still wrong when the patience has run out."""
    deadline = time.monotonic() + patience
    awaited = set(fetch(source_url))
    if not awaited:
        raise ValueError("the source is empty")
    while True:
        # In this order, a record that is only in the copy cannot be one that has just arrived.
        copy, source = fetch(copy_url), fetch(source_url)
        wrong = [key for key in awaited | (copy.keys() - source.keys())
                 if copy.get(key) != source.get(key)]
        if not wrong or time.monotonic() >= deadline:
            return [f"{json.dumps(key)} is "
                    + ("missing" if key not in copy else
                       "different" if key in source else "not in the source")
                    for key in sorted(wrong)]
        time.sleep(0.2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("copy")
    parser.add_argument("patience", type=float, help="the seconds that the copy may lag")
    options = parser.parse_args()
    try:
        wrong = compare(options.source, options.copy, options.patience)
    except (OSError, ValueError, http.client.HTTPException) as error:
        print(f"The stores could not be compared: {error}", file=sys.stderr)
        return 2
    print(f"Records that disagree: {len(wrong)}", *wrong[:SHOWN], sep="\n  ")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
