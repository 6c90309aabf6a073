"""Proof that the ward can see each fault: one is left on, and must not be taken for calm."""

import time

from tests.harness.timing import eventually
from tests.soak.gauges import CALLS, GAUGES
from tests.soak.plans import ENDLESS, FAMILIES, Fault, Plan, Recipe
from tests.soak.trial import Trial
from tests.soak.ward import Ward, ailing_gauges

# A busy machine may cost a run its lease, or make each call fall in the rest of a pulse.
TRIES = 3
# Longer than a pulse, active and idle.
OVERTIME = 0.8


def is_overlooked(ward: Ward, gauge: str) -> bool:
    """Looks for as long as the bystander needs to be found calm, and then for longer."""
    if gauge not in GAUGES:
        def shows() -> bool:
            ward.watch()
            return gauge in ward.seen

        eventually(f"a sign of '{gauge}'", shows, 30)
    since, until = time.monotonic(), float("inf")
    while gauge != "kill" and time.monotonic() < until:
        if gauge not in ward.ailments(since):
            return True
        if not ailing_gauges(ward.bystander.since(since)):
            until = min(until, time.monotonic() + OVERTIME)
        time.sleep(0.1)
    return False


def is_caught(ward: Ward, recipe: Recipe) -> bool:
    # A delay that spares some calls is the hardest to tell from a busy machine.
    pulses = recipe.kind.endswith(".delay") and recipe.gauge in CALLS
    trial = Trial(ward, Plan([[Fault(recipe, 0, ENDLESS, pulses)]]))
    controller = trial.controllers[0]
    trial.await_fault()
    assert " on cgroup shop" in controller.command.stderr, f"{recipe} did not start"
    overlooked = is_overlooked(ward, recipe.gauge)
    controller.command.process.terminate()
    trial.play()
    ward.await_restored()
    return bool(trial.struck()) and not overlooked


def prove(ward: Ward, family: str) -> list[str]:
    """Returns the kinds that it has seen."""
    for recipe in FAMILIES[family]:
        assert any(is_caught(ward, recipe) for _ in range(TRIES)), f"the soak is blind to {recipe}"
    return [recipe.kind for recipe in FAMILIES[family]]
