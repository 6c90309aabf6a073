"""What a person sees of a run: live on a terminal, and as plain lines in a pipe."""

import re
import time

from tests.e2e.scenes import DELAY, WebScene, assert_normal_within, fault
from tests.harness.terminal import Terminal
from tests.harness.timing import span

HOST_ONLY = True

COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:3\d|9\d)(?:;\d+)*m")
SPARKLINE = re.compile("[▁▂▃▄▅▆▇█]{3}")


def slow_site(box, scene, seconds=2):
    step = fault("net.delay", seconds, name="slow-site", expect=f"site.p50 >= {span(DELAY)}")
    return box.experiment(step, probes=scene.probes, steady="site.success >= 90%",
                          baseline=span(0.5))


def assert_verdict_with_values(text):
    assert "passed" in text.lower()
    assert re.search(r"site\.p50 >= \S+ .*\d ?m?s", text)
    assert re.search(r"site\.success >= 90% .*\d%", text)


def test_on_a_terminal(box):
    terminal = Terminal(box, "run", slow_site(box, WebScene(box)))
    text = terminal.read_to_end()
    terminal.command.exits(0)
    assert COLOUR.search(text) and SPARKLINE.search(terminal.plain())
    assert re.search(r"\x1b\[\d*[AF]", text), "it redraws in place"
    assert all(word in text.lower() for word in ("baseline", "slow-site", "recovery"))
    assert text.rfind("\x1b[?25l") <= text.rfind("\x1b[?25h"), "the cursor is back"
    assert_verdict_with_values(terminal.plain())


def test_no_color(box):
    terminal = Terminal(box, "run", slow_site(box, WebScene(box), 1), NO_COLOR="1")
    text = terminal.read_to_end()
    terminal.command.exits(0)
    assert not COLOUR.search(text) and SPARKLINE.search(terminal.plain())


def test_piped(box):
    run = box.squall("run", slow_site(box, WebScene(box), 1)).exits(0)
    assert not re.search("[\x1b\r]", run.output)
    assert "baseline" in run.stderr.lower() and "slow-site" in run.stderr
    assert_verdict_with_values(run.stdout)


def test_a_name_cannot_drive_the_terminal(box):
    terminal = Terminal(box, "run", box.experiment({"wait": span(0.3), "name": "\x1b]0;title\x07"}))
    text = terminal.read_to_end()
    terminal.command.exits(0)
    assert "]0;title" in text and "\x1b]" not in text


def test_ctrl_c_aborts(box):
    scene = WebScene(box)
    terminal = Terminal(box, "run", slow_site(box, scene, 60))
    scene.await_fault(terminal.command)
    terminal.type("\x03")
    assert_normal_within(scene, time.monotonic(), 0.65)
    assert "aborted" in terminal.read_to_end().lower()
    terminal.command.exits(3)


def test_closing_the_terminal_ends_the_fault(box):
    scene = WebScene(box)
    terminal = Terminal(box, "run", slow_site(box, scene, 60))
    scene.await_fault(terminal.command)
    terminal.close()
    assert_normal_within(scene, time.monotonic(), 0.65)
    assert terminal.command.wait() in (3, 6)


def test_a_terminal_paused_with_ctrl_s_delays_no_abort(box):
    scene = WebScene(box)
    path = box.experiment(fault("net.partition", protocol="udp"), probes=scene.probes,
                          abort="site.failures > 0")
    terminal = Terminal(box, "run", path)
    terminal.type("\x13")
    scene.await_fault(terminal.command)
    scene.site.set("status", 500)
    assert_normal_within(scene, time.monotonic(), 0.7)
    terminal.type("\x11")
    terminal.read_to_end()
    terminal.command.exits(3)
