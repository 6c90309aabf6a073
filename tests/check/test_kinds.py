"""A new kind of fault must be added to the soak and to the benchmark of every fault."""

from pathlib import Path

from tests.bench.faults import settings
from tests.harness.project import assert_every_fault
from tests.soak.plans import KINDS


def test_the_soak_and_the_benchmark_have_every_fault():
    assert_every_fault(KINDS, "tests/soak/plans.py")
    assert_every_fault(settings(Path(), {}), "tests/bench/faults.py")
