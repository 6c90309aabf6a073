"""`squall fleet init`, `add` and `remove`, and what the servers let each credential do."""

import json
import re
import shutil
import socket
import ssl
import textwrap

from tests.harness.cluster import Cluster
from tests.harness.commands import flags
from tests.harness.hosts import Hosts
from tests.harness.timing import eventually, scaled

HOST_ONLY = True


def block(membership, key):
    found = re.search(rf"^{key}: \|\n((?:  .*\n)+)", membership.read_text(), re.MULTILINE)
    return textwrap.dedent(found[1])


def identity(box, membership):
    """Its certificate and key, in a file that outlasts the membership's."""
    return box.write(f"identity-{len(list(box.folder.glob('identity-*')))}.pem",
                     block(membership, "certificate") + block(membership, "key"))


class Client:
    """Speaks NATS by hand, so only the server's checks are in play."""

    def __init__(self, server, pem, route=False):
        trusted = "route-authority.crt" if route else "authority.crt"
        context = ssl.create_default_context(cafile=server.home / trusted)
        if pem:
            context.load_cert_chain(pem)
        plain = socket.create_connection((server.address, server.port + 2000 * route), scaled(10))
        if not route:
            with plain.makefile("rb") as greeting:
                self.info = json.loads(greeting.readline().removeprefix(b"INFO "))
        self.sock = context.wrap_socket(plain, server_hostname=server.address)
        self.lines = self.sock.makefile("rb")
        options = {"verbose": False, "headers": True, "name": "visitor", "cluster": "squall"}
        self.admitted = self.say(f"CONNECT {json.dumps(options)}").endswith("PONG")

    def say(self, *lines):
        """All that the server sends up to its answer to a PING, or until it hangs up."""
        heard = []
        try:
            self.sock.sendall("".join(f"{line}\r\n" for line in (*lines, "PING")).encode())
            while heard[-1:] != ["PONG"] and (line := self.lines.readline()):
                heard.append(line.decode(errors="replace").strip())
        except (ssl.SSLError, ConnectionError):
            pass
        return " ".join(line for line in heard if line != "PING")

    def publish(self, subject, text="hello"):
        return self.say(f"PUB {subject} {len(text)}", text)


def test_a_host_has_only_its_own_subjects(box):
    cluster = Cluster(box)
    cluster.add(["web.1", "web_2e1"])
    server, = cluster.servers
    controller = Client(server, identity(box, cluster.folder / "controller.yaml"))
    host, other = (Client(server, identity(box, cluster.credentials(name)))
                   for name in ["web.1", "web_2e1"])
    mine, theirs = "web_2e1", "web_5f2e1"
    assert controller.say("SUB squall.> 1") == other.say(f"SUB squall.to.{theirs} 1") == "PONG"
    assert host.say(f"SUB squall.to.{mine} 1") == "PONG"

    for subject in [f"squall.to.{theirs}", f"squall.from.{theirs}.x", f"squall.from.{mine}.x",
                    "_INBOX.x", "$JS.API.INFO", "$SYS.REQ.SERVER.PING"]:
        for line in [f"SUB {subject} 2", f"SUB {subject} queue 3"]:
            assert "Permissions Violation" in host.say(line), line
    for subject in [">", "squall.to.*", "squall.>"]:
        assert "Permissions Violation" in host.say(f"SUB {subject} 4"), subject
    for subject in [f"squall.to.{theirs}", f"squall.to.{mine}", f"squall.from.{theirs}.x",
                    "_INBOX.x", "$JS.API.STREAM.LIST", "$SYS.REQ.SERVER.PING"]:
        assert "Permissions Violation" in host.publish(subject), subject
        assert "Permissions Violation" in host.say(f"HPUB {subject} 12 12", "NATS/1.0\r\n\r\n")
    assert controller.say() == other.say() == "PONG"

    longest = "x" * ((4 << 20) + 4096)
    assert host.publish(f"squall.from.{mine}.x", longest) == "PONG"
    assert longest in controller.say()
    controller.publish(f"squall.to.{theirs}", "theirs")
    controller.publish(f"squall.to.{mine}", "mine")
    assert host.say() == f"MSG squall.to.{mine} 1 4 mine PONG"


def test_strangers_and_the_revoked_get_nothing(box):
    foreign = box.folder / "foreign"
    box.squall("fleet", "init", *flags(server="127.0.0.1", fleet=foreign)).exits(0)
    cluster = Cluster(box, 3)
    cluster.add(["web", "db"])
    first, second, _ = cluster.servers
    old, db = (identity(box, cluster.credentials(name)) for name in ["web", "db"])
    controller = identity(box, cluster.folder / "controller.yaml")
    live, bystander = Client(second, old), Client(second, db)
    assert live.admitted and bystander.say("SUB squall.to.db 1") == "PONG"

    cluster.remove("web")
    assert "PONG" not in live.say()
    cluster.add(["web"])
    for server in cluster.servers:
        assert Client(server, identity(box, cluster.credentials("web"))).admitted
        for pem in [None, old, identity(box, foreign / "controller.yaml"),
                    server.home / "server.pem", server.home / "route.pem"]:
            stranger = Client(server, pem)
            assert not stranger.admitted and not stranger.publish("squall.to.db", "forged"), pem
    sender = Client(first, controller)
    heard = eventually("a message to cross the cluster", lambda: sender.publish("squall.to.db")
                       and (text := bystander.say()) != "PONG" and text)
    assert "hello" in heard and "forged" not in heard

    for pem in [None, db, controller, first.home / "server.pem"]:
        assert not Client(first, pem, route=True).admitted, pem
    assert Client(first, second.home / "route.pem", route=True).admitted
    assert len(box.output(["ss", "-Hltn"]).splitlines()) == 6


def test_no_command_works_without_the_controllers_credentials(box):
    cluster = Cluster(box)
    cluster.add(["web", "gone"])
    own = (cluster.folder / "controller.yaml").read_text()
    foreign = box.folder / "foreign"
    box.squall("fleet", "init", *flags(server="127.0.0.1", fleet=foreign)).exits(0)
    borrowed = [own[:own.index("certificate:")] + text[text.index("certificate:"):]
                for text in [path.read_text() for path in [cluster.credentials("gone"),
                                                           foreign / "controller.yaml"]]]
    cluster.remove("gone")
    host = Client(cluster.servers[0], identity(box, cluster.credentials("web")))
    assert host.say("SUB squall.to.web 1") == "PONG"
    trial = box.experiment({"fault": "process.pause", "target": {"cgroup": "shop"}, "for": "1s"},
                           hosts={"names": ["web"]})
    verbs = [["run", trial], ["status"], ["stop", "0"], ["halt"], ["resume"], ["fleet", "list"]]
    for number, text in enumerate([*borrowed, cluster.credentials("web").read_text(), ""]):
        folder = shutil.copytree(cluster.folder, box.folder / f"copy-{number}")
        (folder / "controller.yaml").write_text(text)
        for command in [box.squall(*verb, "--fleet", folder) for verb in verbs]:
            assert command.wait() != 0
            assert re.search(r"credentials|TLS|controller\.yaml", command.output), command.words
    assert host.say() == "PONG"
    asking = box.squall("status", "--fleet", cluster.folder)
    eventually("the true controller", lambda: "MSG" in host.say())
    asking.process.kill()


def test_a_revoked_agent_is_cut_off_until_it_has_new_credentials(box):
    hosts = Hosts(box, 2)
    cluster = Cluster.of(hosts, 3)
    box.squall("halt").exits(0)
    cluster.remove("h1")
    cluster.add(["h1"])
    assert cluster.states() == {"h1": "down", "h2": "halted"}
    cluster.agents["h1"].process.terminate()
    cluster.agents["h1"].wait()
    cluster.start_agent(hosts["h1"])
    cluster.await_hosts()
    assert json.loads(box.squall("status", "--json").exits(0).stdout)["halted"]
    box.squall("resume").exits(0)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_folder_loses_nothing(desk):
    folder = desk.folder / "fleet"

    def fleet(*words):
        return desk.squall("fleet", *words, "--fleet", folder)

    def hosts():
        lines = (folder / "hosts.yaml").read_text().splitlines()[1:]
        return json.loads("{" + ",".join(lines) + "}")

    for servers in [[], ["a", "b"], ["a", "b", "A"], ["a", "b", "a:6222"], ["10.0.0.0/8"], [":80"],
                    ["0.0.0.0"], ["a:1-2"], ["a", "b", "c:65000"], ['a"b']]:
        fleet("init", *flags(server=servers)).exits(2)
    assert "fleet init" in fleet("add", "web").exits(2).stderr
    (folder / "notes").mkdir(parents=True)
    assert "notes" in fleet("init", "--server", "a").exits(4).stderr
    (folder / "notes").rename(folder / ".unfinished")
    (folder / "authority.pem").touch(0o600)
    rivals = [fleet("init", *flags(server=["a.example", "[::1]:5000", "10.0.0.1"])) for _ in "ab"]
    assert sorted(rival.wait() for rival in rivals) == [0, 4]

    for command in [fleet("add", f"web-{n}", "--label", "zone=a: #b", "--label", "o\u0302ld=1")
                    for n in range(6)]:
        assert "users.conf" in command.exits(0).stdout
    assert len(hosts()) == 6
    before = contents(folder)
    assert all(path.stat().st_mode & 0o777 == 0o600
               for path, text in before.items() if b"PRIVATE KEY" in text)
    for status, *words in [
            (4, "init", "--server", "a"), (4, "add", "new", "web-1"), (2, "add", "new", "new"),
            (2, "add", "../up"), (2, "add", "new", "--label", "zone"), (2, "add"),
            (2, "add", "new", "--address", "no address"), (2, "add", "new", "--server", "a"),
            (4, "add", "new", "--relabel", "--label", "a=b"), (4, "remove", "web-1", "new")]:
        fleet(*words).exits(status)
    assert contents(folder) == before

    fleet("add", "web-1", "--relabel", "--label", "\u00f4ld=", "--address", "10.0.0.7").exits(0)
    assert hosts()["web-1"] == {"labels": {"zone": "a: #b"}, "addresses": ["10.0.0.7"]}
    assert [path.name for path, text in contents(folder).items()
            if text != before[path]] == ["hosts.yaml"]

    many = [f"db-{n}" for n in range(2000)]
    cut = fleet("add", *many)
    eventually("the first file", (folder / "hosts/db-0.yaml").exists, every=0.001)
    cut.process.kill()
    cut.wait()
    assert len(hosts()) == 6
    fleet("add", *many[:2]).exits(0)
    fleet("remove", "web-0").exits(0)
    users = (folder / "servers/3/users.conf").read_text()
    assert set(re.findall(r'squall\.to\.([^"]+)', users)) == set(hosts()) and len(hosts()) == 7

    (folder / "controller.yaml").chmod(0o640)
    assert "mode 600" in fleet("add", "new").exits(2).stderr
    (folder / "controller.yaml").chmod(0o600)
    whole = (folder / "controller.yaml").read_text()
    secret = block(folder / "controller.yaml", "key").splitlines()[1]
    for damaged in [whole[:-40], whole.replace("  " + secret, secret)]:
        (folder / "controller.yaml").write_text(damaged)
        assert secret not in fleet("add", "new").exits(2).output
