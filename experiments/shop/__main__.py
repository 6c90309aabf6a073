"""`./dev shop`: runs an experiment of the catalogue against the demo shop, in a sandbox."""

import argparse
import subprocess
import sys
from typing import Callable

from experiments.shop.playground import open_playground
from experiments.shop.story import Story, all_stories
from tests.harness import isolation
from tests.harness.sandbox import Sandbox


def perform(story: Story, protected: bool) -> int:
    box = Sandbox()
    if not protected:
        print(f"The shop's weakness: {story.weakness}.", flush=True)
    return subprocess.run([box.program, "run", *story.arguments(box, protected)]).returncode


def in_sandbox(body: Callable[[], int]) -> int:
    if obstacle := isolation.obstacle():
        sys.exit(f"The shop {obstacle}.")
    return isolation.isolated(body)


def main() -> int:
    stories = all_stories()
    parser = argparse.ArgumentParser(prog="./dev shop")
    parser.add_argument("story", nargs="?", help="without one, lists them")
    parser.add_argument("--unprotected", action="store_true", help="take the protection away")
    parser.add_argument("--serve", action="store_true",
                        help="keep a weak shop open, and start a shell beside it")
    options = parser.parse_args()
    if options.serve and options.story:
        parser.error("--serve takes no story")
    if options.serve:
        return in_sandbox(open_playground)
    if not options.story:
        print(*stories, sep="\n")
        return 0
    name = options.story.removeprefix("experiments/").removesuffix(".yaml")
    if name not in stories:
        parser.error(f"the catalogue has no {name}; without a name, this lists what it has")
    return in_sandbox(lambda: perform(stories[name], not options.unprotected))


if __name__ == "__main__":
    sys.exit(main())
