"""`./dev shop`: runs an experiment of the catalogue against the demo shop, in a sandbox."""

import argparse
import subprocess
import sys

from experiments.shop.story import Story, all_stories
from tests.harness import isolation
from tests.harness.sandbox import Sandbox


def perform(story: Story, protected: bool) -> int:
    box = Sandbox()
    if not protected:
        print(f"The shop's weakness: {story.weakness}.", flush=True)
    return subprocess.run([box.program, "run", *story.arguments(box, protected)]).returncode


def main() -> int:
    stories = all_stories()
    parser = argparse.ArgumentParser(prog="./dev shop")
    parser.add_argument("story", nargs="?", help="without one, lists them")
    parser.add_argument("--unprotected", action="store_true", help="take the protection away")
    options = parser.parse_args()
    if not options.story:
        print(*stories, sep="\n")
        return 0
    name = options.story.removeprefix("experiments/").removesuffix(".yaml")
    if name not in stories:
        parser.error(f"the catalogue has no {name}; without a name, this lists what it has")
    if obstacle := isolation.obstacle():
        sys.exit(f"The shop {obstacle}.")
    return isolation.isolated(lambda: perform(stories[name], not options.unprotected))


if __name__ == "__main__":
    sys.exit(main())
