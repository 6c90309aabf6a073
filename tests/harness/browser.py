"""Debian's headless Chromium, driven through its DevTools pipe.

It runs in the sandbox, whose network has no way out, because Chromium calls home.
"""

import contextlib
import functools
import json
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually, scaled

# Chromium reads commands on descriptor 3 and answers on 4.
LAUNCH = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null', "chromium",
          "--headless", "--remote-debugging-pipe", "--no-sandbox", "--no-zygote", "--disable-gpu",
          "--disable-dev-shm-usage", "--disable-background-networking", "--no-first-run",
          "--disable-component-update", "--no-proxy-server", "--hide-scrollbars"]
KEYS: dict[str, dict[str, object]] = {
    "Enter": {"windowsVirtualKeyCode": 13, "text": "\r"}, "Tab": {"windowsVirtualKeyCode": 9},
    "Escape": {"windowsVirtualKeyCode": 27}}
# The middle of an element, once a pointer there would hit it.
AIM = """(element => {
    if (!element || element.disabled) return null;
    element.scrollIntoView({block: "center"});
    const box = element.getBoundingClientRect();
    const x = box.x + box.width / 2, y = box.y + box.height / 2;
    return element.contains(document.elementFromPoint(x, y)) ? {x, y} : null;
})"""


class Browser:
    """One tab, for a `with` block. Elements are named by CSS selectors.

    `errors` gathers uncaught exceptions, console errors, failed loads and violations of the
    Content-Security-Policy. `requests` gathers every URL asked for, and `dialogs` what `alert` and
    its kin showed. All three are current as of the last call.
    """

    def __init__(self, box: Sandbox, width: int = 1280, height: int = 900) -> None:
        self.errors: list[str] = []
        self.requests: list[str] = []
        self.dialogs: list[str] = []
        self.home = Path(tempfile.mkdtemp(prefix="browser", dir=box.folder))
        self.process = box.spawn(
            [*LAUNCH, f"--user-data-dir={self.home / 'profile'}"], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            env={"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.home)})
        self.unread = b""
        self.sent = self.loads = 0
        self.session: dict[str, str] = {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(width, height)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def send(self, method: str, **parameters: object) -> int:
        assert self.process.stdin
        self.sent += 1
        message = {"id": self.sent, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(message) + "\0")
        self.process.stdin.flush()
        return self.sent

    def receive(self) -> Any:
        assert self.process.stdout
        pipe = self.process.stdout.fileno()
        while b"\0" not in self.unread:
            assert select.select([pipe], [], [], scaled(60))[0], "Chromium does not answer"
            chunk = os.read(pipe, 1 << 20)
            assert chunk, "Chromium has exited, or is not installed"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def notice(self, event: str, about: Any) -> None:
        if event == "Runtime.exceptionThrown":
            self.errors.append(describe(about["exceptionDetails"]))
        elif event == "Runtime.consoleAPICalled" and about["type"] in ("error", "assert"):
            self.errors.append(" ".join(str(word.get("value", word)) for word in about["args"]))
        elif event == "Log.entryAdded" and about["entry"]["level"] == "error":
            self.errors.append(f"{about['entry']['text']} {about['entry'].get('url', '')}")
        elif event == "Network.requestWillBeSent":
            self.requests.append(about["request"]["url"])
        elif event == "Page.javascriptDialogOpening":
            self.dialogs.append(about["message"])
            self.send("Page.handleJavaScriptDialog", accept=False)
        elif event == "Page.loadEventFired":
            self.loads += 1

    def call(self, method: str, **parameters: object) -> Any:
        """Any command of the DevTools protocol."""
        number = self.send(method, **parameters)
        while (message := self.receive()).get("id") != number:
            self.notice(message.get("method", ""), message.get("params"))
        assert "error" not in message, f"{method}: {message['error']}"
        return message["result"]

    def open(self, where: str | Path) -> None:
        """A URL or a file. Returns once it has loaded."""
        loads = self.loads
        reply = self.call("Page.navigate", url=where.as_uri() if isinstance(where, Path) else where)
        assert "errorText" not in reply, f"{where}: {reply['errorText']}"
        if "loaderId" in reply:  # a change of the fragment alone loads nothing
            eventually(f"{where} to load", lambda: self.evaluate("true") and self.loads > loads, 30)

    def evaluate(self, expression: str) -> Any:
        """The value as JSON has it. A promise is awaited."""
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, describe(reply["exceptionDetails"])
        return reply["result"].get("value")

    def wait(self, expression: str) -> Any:
        """Its first true value."""
        return eventually(expression, functools.partial(self.evaluate, expression), 20, 0.05)

    def text(self, selector: str = "body") -> str:
        """What is shown of the first such element, or nothing."""
        return str(self.evaluate(f"(e => e?.checkVisibility() ? e.innerText : '')"
                                 f"({element(selector)})"))

    def sees(self, text: str, selector: str = "body") -> None:
        eventually(f"{text!r} in {selector}", lambda: text in self.text(selector), 20, 0.05)

    def point(self, selector: str) -> Any:
        """Moves the pointer there, once the element is enabled and nothing covers it."""
        place = self.wait(f"{AIM}({element(selector)})")
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        return place

    def click(self, selector: str) -> None:
        place = self.point(selector)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def type(self, selector: str, text: str) -> None:
        """Replaces what the field holds."""
        self.click(selector)
        self.evaluate("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def press(self, key: str) -> None:
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, code=key, **KEYS[key])

    def scheme(self, name: str) -> None:
        """Light or dark, in lower case."""
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": name}])
        self.settle()

    def resize(self, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def settle(self) -> None:
        """Returns once the page has been drawn again."""
        self.evaluate("new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")


def element(selector: str) -> str:
    return f"document.querySelector({json.dumps(selector)})"


def describe(details: Any) -> str:
    return str(details.get("exception", {}).get("description", details["text"]))
