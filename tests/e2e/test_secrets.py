"""Who gets to see a value that `--set` gave."""

import json
import os
import stat

from tests.e2e.receiver import Receiver
from tests.harness.serving import API, Server
from tests.harness.timing import eventually

HOST_ONLY = True

# Named like a secret, or long. A step's description puts quotes inside the last.
SETS = {"token": "hush", "pin": "hush-1", "dsn": "db://shop:hush@db", "password": "it's hush-2"}


def test_only_the_owner_and_operators_see_secrets(box):
    plain, slack, grafana = Receiver(200), Receiver(200), Receiver(200)
    webhooks = [{"url": plain.url}, {"url": slack.url, "format": "slack"},
                {"url": grafana.url, "format": "grafana"}]
    os.environ["SQUALL_SETTINGS"] = str(box.write("settings.yaml", {"webhooks": webhooks}))
    words = ["false", "${pause}", *(f"${{{name}}}" for name in SETS)]
    login = {"vars": dict.fromkeys([*SETS, "pause"], "none"),
             "steps": [{"name": "as ${token}", "run": words}]}
    debt = {**login, "rollback": [{"run": words}]}
    with Server(box, {"login": login, "debt": debt}, "--any-set") as server:
        for _ in range(2):
            run = server.start("login", pause="30ms", **SETS)
            dossier = server.await_end(run)
        assert "as hush" in dossier["reason"] and "token=hush" in dossier["sets"]
        assert "as hush" in server.get("/runs")["runs"][0]["reason"]
        reports = [f"/runs/{run}/{name}" for name in ("report.html", "report.md", "junit.xml")]
        for token, paths in [(server.reader, [*reports, f"/runs/{run}", "/runs"]),
                             (server.operator, reports)]:
            for path in paths:
                text = server.request("GET", API + path, token).text
                assert "hush" not in text and "{token}" in text, path

        run = server.start("debt", pause="30ms", **SETS)
        server.await_end(run)
        eventually("the debt",
                   lambda: "hush" in server.request("GET", API + "/status", server.operator).text)
        text = server.request("GET", API + "/status", server.reader).text
        assert run in text and "hush" not in text

    for receiver in plain, slack, grafana:
        text = json.dumps(receiver.bodies)
        assert "hush" not in text and "as ${token}" in text
    [step] = plain.bodies[-1]["result"]["steps"]
    assert step["summary"] == "run false 30ms ${token} ${pin} ${dsn} '${password}'"

    holders = [path for path in box.state.rglob("*")
               if path.is_file() and b"hush" in path.read_bytes()]
    assert holders and {stat.S_IMODE(path.stat().st_mode) for path in holders} == {0o600}
