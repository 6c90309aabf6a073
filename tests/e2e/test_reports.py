"""Reports of real runs, as a browser and an XML parser read them."""

import subprocess
from xml.etree import ElementTree

from tests.e2e.scenes import SHOP, SLOW, Scene
from tests.harness.browser import Browser
from tests.harness.timing import span

HOST_ONLY = True
HOSTILE = "</script><!-- <img src=x onerror=alert(1)> ]]> | [a](http://b)"
# Whether a chart has the faults' orange at that share of its width.
SHADED = """(share => [...document.querySelectorAll('.run-plot')].map(plot => {
    const canvas = plot.querySelector('canvas');
    const column = canvas.getContext('2d').getImageData(share * canvas.width, 0, 1, canvas.height);
    return column.data.filter((red, i, all) => i % 4 == 0 && red > all[i + 2] + 90).length > 50;
}))"""


def complaints(text):
    suite = ElementTree.fromstring(text)
    found = [*suite.iter("failure"), *suite.iter("error")]
    assert len(found) == int(suite.get("failures")) + int(suite.get("errors"))
    return [element.get("message") for element in found]


def test_a_report_in_the_browser(box):
    host, port = Scene(box, "lo4").address[:2]
    file = box.experiment(
        {"name": HOSTILE, "fault": "net.delay", "target": SHOP, **SLOW, "for": span(0.8)},
        {"wait": span(0.6)}, description=HOSTILE, baseline=span(0.5), vars={"token": "none"},
        probes={"echo": {"tcp": f"{host}:{port}", "rate": "50/s"}}, steady=["echo.p95 < 5s"])
    for _ in range(2):
        box.squall("run", "--json", file, "--set=token=hunter2").wait()
    box.squall("note", "last", HOSTILE + "\x01").exits(0)
    told = box.squall("report", "last").exits(0).stdout
    page, = box.folder.glob("*.html")
    assert page.name in told and "hunter2" not in page.read_text()

    with Browser(box) as browser:
        browser.open(page)
        assert browser.text(".run-verdict").startswith("Inconclusive: ")  # no probe is in the shop
        assert browser.text(".run-fault") == f"net.delay · {HOSTILE}"
        assert f"noted: {HOSTILE}" in browser.text(".run-timeline")
        assert "p95 < 5s" in browser.text(".run-keys")
        assert "Against the previous run" in browser.text()
        middle = browser.evaluate("(box => (box.left + box.right) / 2)"
                                  "(document.querySelector('.run-fault').getBoundingClientRect())")
        plot = browser.evaluate("document.querySelector('.run-plot')"
                                ".getBoundingClientRect().toJSON()")
        assert browser.evaluate(f"{SHADED}({(middle - plot['x']) / plot['width']})") == [True] * 2
        assert browser.evaluate(f"{SHADED}(0.97)") == [False] * 2

        for kind, x in ("mousePressed", -40), ("mouseMoved", 40), ("mouseReleased", 40):
            browser.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1,
                         x=middle + x, y=plot["y"] + 40)
        assert browser.evaluate(f"{SHADED}(0.97)") == [True] * 2
        browser.click(".run-title button")
        assert browser.evaluate(f"{SHADED}(0.97)") == [False] * 2

        browser.resize(380, 700)
        browser.wait("document.documentElement.scrollWidth <= 380")
        assert (browser.errors, browser.dialogs, browser.requests) == ([], [], [page.as_uri()])

    piped = box.squall("report", "last", "--junit", "/dev/stdout", stdout=subprocess.PIPE)
    message, = complaints(piped.process.communicate()[0])
    assert message.startswith("inconclusive: ") and HOSTILE in message


def test_no_earlier_pass_is_left_for_ci(box):
    junit = box.folder / "out.xml"
    good = box.experiment({"run": ["cp", junit, "meanwhile.xml"]})
    for words, status, verdict in [([box.write("bad.yaml", "steps: [")], 2, "invalid"),
                                   ([good, "--report", "nowhere/out.html"], 2, "invalid"),
                                   ([good, "--markdown", "/dev/full"], 6, "error")]:
        box.squall("run", good, "--junit", junit).exits(0)
        assert complaints(junit.read_text()) == []
        assert complaints((box.folder / "meanwhile.xml").read_text())
        box.squall("run", *words, "--junit", junit).exits(status)
        assert complaints(junit.read_text())[0].startswith(f"{verdict}: ")
