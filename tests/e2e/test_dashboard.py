"""The dashboard in a real browser, with a real fault."""

from tests.e2e.scenes import DELAY, WebScene, assert_gain, fault
from tests.harness.browser import Browser
from tests.harness.serving import Server
from tests.harness.timing import span

HOST_ONLY = True

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script> & \"so\" on"
CHART = "document.querySelector('.run-plot canvas')?.toDataURL()"


def sign_in(browser, server):
    browser.open(server.url)
    browser.type("#token", "wrong")
    browser.press("Enter")
    browser.sees("That token is not valid")
    assert all("401" in error for error in browser.errors)
    browser.errors.clear()
    browser.type("#token", server.operator)
    browser.press("Enter")
    browser.sees("No run is active")


def assert_a_swapped_button_waits(browser):
    show = """import("./dom.js").then(({make, paint, byId}) => {
        paint(byId("toast"), make("button", {"data-key": "%s"}, "Approve"));
        return byId("toast").firstChild.inert;
    })"""
    browser.evaluate(show % "one")
    browser.point("#toast button")
    browser.settle()
    assert [browser.evaluate(show % key) for key in ("one", "two")] == [False, True]


def assert_only_reads(browser, server):
    browser.open("about:blank")
    browser.open(f"{server.url}/#token={server.reader}")
    browser.sees("read only")
    browser.sees("Halted.")
    assert server.reader not in browser.evaluate("location.href")
    browser.click("#pages [href='#/experiments']")
    browser.sees(HOSTILE, ".experiment")
    assert browser.evaluate("[...document.querySelectorAll('#app button:enabled')]"
                            ".map(button => button.textContent)") == ["Sign out"]


def test_a_game_day_from_start_to_halt(box):
    scene = WebScene(box)
    day = {"description": HOSTILE, "vars": {"delay": "1ms"}, "probes": scene.probes,
           "baseline": span(0.5),
           "steps": [{"approve": f"Ready? {HOSTILE}"}, fault("net.delay", delay="${delay}")]}
    nightly = {"schedule": "0 3 29 2 *", "steps": [{"wait": "1s"}]}
    with Server(box, {"day": day, "nightly": nightly}) as server, Browser(box) as browser:
        sign_in(browser, server)
        assert_a_swapped_button_waits(browser)
        browser.click("#pages [href='#/experiments']")
        browser.click("[data-key='start day']")
        browser.type("#dialog input", span(DELAY))
        assert server.get("/runs")["runs"] == []
        browser.click("#dialog .confirm")
        browser.sees(f"Ready? {HOSTILE}", ".gate")
        assert_gain(scene.client.connect(scene.address), 0)
        browser.click(".approve")
        scene.await_fault(server.command)
        assert_gain(scene.client.connect(scene.address), DELAY)

        browser.type(".noting input", HOSTILE)
        browser.wait(f"window.earlier = {CHART}")
        browser.wait(f"{CHART} != earlier")
        browser.press("Enter")  # the text and the focus have outlasted that update
        browser.sees(HOSTILE, ".run-timeline li:has(strong)")

        browser.click("#halt")
        browser.sees("1 of 1 host confirmed the halt")
        assert_gain(scene.client.connect(scene.address), 0)
        browser.sees("Halted.")
        browser.sees("↓ Report")
        for page, text in {"history": "aborted", "schedules": "nightly", "fleet": "halted"}.items():
            browser.click(f"#pages [href='#/{page}']")
            browser.sees(text, "#page tbody")
        assert_only_reads(browser, server)

        assert not browser.errors and not browser.dialogs
        assert all(url.startswith((server.url, "data:")) for url in browser.requests)
        server.stop()
        browser.sees("The server cannot be reached")
