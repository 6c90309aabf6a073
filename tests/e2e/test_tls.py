"""The HTTP faults inside TLS, and tls.certificate, between real clients and nginx."""

import os
import socket
import ssl
import subprocess

from tests.e2e.lanes import Run
from tests.e2e.scenes import fault
from tests.harness.certificates import EC, Authority
from tests.harness.services import start_nginx
from tests.harness.testing import cases
from tests.harness.timing import eventually, scaled, span

HOST_ONLY = True
HOST = "10.77.1.2"
WWW = "www.shop.test"

# OpenSSL's codes, and its flag to overlook the first two.
CODES = {"expired": 10, "not-yet-valid": 9, "wrong-name": 62, "untrusted": 20}
NO_CHECK_TIME = 0x200000

SITE = """
server {
    listen 443 ssl %(listen)s;
    listen [::]:443 ssl %(listen)s;
    server_name %(name)s;
    ssl_protocols TLSv1.2 TLSv1.3;
    ssl_certificate %(pem)s;
    ssl_certificate_key %(pem)s;
    client_max_body_size 0;
    %(more)s
    location / { return 200 "ready"; }
    location /files/ { root %(folder)s; dav_methods PUT; create_full_put_path on; }
    location /closing { keepalive_timeout 0; access_log %(folder)s/closing.log; return 200 "bye"; }
}
"""

FETCH = """
for (const path of ["/bad", "/good"])
    console.log((await fetch(process.argv[1] + path)).status);
"""


class Site:
    """nginx, with a certificate from one CA, for clients that also trust a second."""

    def __init__(self, box):
        self.box, self.far, self.shop = box, box.neighbour().far, box.worker("shop")
        self.real, self.ca = Authority(box.folder, "real"), Authority(box.folder, "chaos")
        self.trust = box.write("trust.pem", self.real.cert.read_text() + self.ca.cert.read_text())
        self.pem = self.real.issue("web", "*.shop.test", self.far.ipv4, self.far.ipv6)

    def start(self, **others):
        """`others` gives NAME.shop.test its own certificate and directives. The one called `www`
        also serves clients that name none."""
        servers = [SITE % dict(name=f"{name}.shop.test", pem=pem, more=more, folder=self.box.folder,
                               listen="http2" if name == "www" else "")
                   for name, (pem, more) in ({"www": (self.pem, "")} | others).items()]
        start_nginx(self.box, "web", self.far, "".join(servers), 443)
        return self

    def fault(self, kind, **keys):
        ca = {"cert": self.ca.cert, "key": self.ca.key, "upstream": self.real.cert}
        step = fault(kind, **({"peer": ":443", "ca": ca} | keys))
        return {key: value for key, value in step.items() if value is not None}

    def curl(self, path, *options, name=WWW):
        """The status and the HTTP version. The body goes to the file `got`."""
        named = ["--resolve", f"{name}:443:{HOST}"] if name.endswith(".test") else []
        return self.box.output(
            ["curl", "-qs", "-m", f"{scaled(10)}", "--cacert", self.trust, *named,
             "-o", self.box.folder / "got", "-w", "%{http_code} %{http_version}", *options,
             f"https://{name}{path}"], "shop")

    def shake(self, name=WWW, **options):
        return self.shop.call(shake, self.trust, name, **options)


def shake(trust, name, flags=0, check_name=True, common_name=True, ciphers=None):
    """The verifier's error code, or else who issued the certificate."""
    context = ssl.create_default_context(cafile=trust)
    context.verify_flags |= ssl.VERIFY_X509_STRICT | flags
    context.check_hostname = check_name
    context.hostname_checks_common_name = common_name
    if ciphers:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(ciphers)
    try:
        with context.wrap_socket(socket.create_connection((HOST, 443), scaled(5)),
                                 server_hostname=name) as sock:
            return sock.getpeercert()["issuer"][0][0][1]
    except ssl.SSLCertVerificationError as error:
        return error.verify_code


def notes(result):
    return "\n".join(result["notes"])


@cases(way={"out": {}, "in": {"target": {"cgroup": "web"}, "port": 443, "peer": None}})
def test_http_faults_work_inside(box, way):
    site = Site(box).start()
    body = box.write("body", os.urandom(6 << 20))
    run = Run(box, site.fault("http.error", path="/bad", **way),
              site.fault("http.duplicate", path="/closing", **way))
    assert site.shake() == "chaos"
    for version in ("1.1", "2"):
        for tls, name in (("1.2", WWW), ("1.3", WWW), ("1.2", HOST), ("1.3", f"[{site.far.ipv6}]")):
            options = [f"--http{version}", "--tls-max", tls]
            assert site.curl("/bad", *options, name=name) == f"503 {version}"
            assert site.curl("/good", *options, name=name) == f"200 {version}"
        assert site.curl(f"/files/{version}", f"--http{version}", "-T", body) == f"201 {version}"
        assert site.curl(f"/files/{version}", f"--http{version}") == f"200 {version}"
        assert (box.folder / "got").read_bytes() == body.read_bytes()
    for tls in ("1.2", "1.3"):
        assert site.curl("/closing", "--http1.1", "--tls-max", tls) == "200 1.1"
    log = box.folder / "closing.log"
    eventually("the duplicates", lambda: log.read_text().count("GET /closing") == 4, 3)
    node = box.spawn(["node", "--input-type=module", "-e", FETCH, f"https://{HOST}"], "shop",
                     stdout=subprocess.PIPE, env=os.environ | {"NODE_EXTRA_CA_CERTS": site.trust})
    assert node.communicate()[0].split() == ["503", "200"]
    assert [result["affected"] for result in run.stop()] == [9, 2]
    assert site.shake() == "real"


@cases(algorithm={"rsa": "rsa:2048", "ec": EC, "ed25519": "ed25519"})
def test_intermediate_authority_by_relative_paths(box, algorithm):
    site = Site(box).start()
    box.standing_agent(cwd="/")
    Authority(box.folder, "middle", site.ca, algorithm)
    files = {"ca-cert": "middle.crt", "ca-key": "./middle.key", "ca-upstream": "real.crt"}
    with box.fault("http.error", cgroup="shop", peer=":443", host=WWW, **files):
        assert site.shake() == "middle"
        assert site.curl("/") == "503 2"
        assert site.shake("other.shop.test") == "real"


def test_a_doubtful_server_is_left_for_the_client_to_judge(box):
    site = Site(box)
    stranger = Authority(box.folder, "stranger").issue("strange", "strange.shop.test")
    site.start(strange=(stranger, ""), misnamed=(site.real.issue("else", "else.test"), ""),
               mutual=(site.pem, f"ssl_verify_client on; ssl_client_certificate {site.real.cert};"))
    run = Run(box, *(site.fault("http.error", host=f"{name}.*")
                     for name in ("strange", "misnamed", "mutual")))
    assert site.shake("strange.shop.test") == CODES["untrusted"]
    assert site.curl("/", "-k", name="strange.shop.test") == "200 2"
    assert site.shake("misnamed.shop.test") == CODES["wrong-name"]
    for tls in ("1.2", "1.3"):
        assert site.curl("/", "--cert", site.pem, "--tls-max", tls,
                         name="mutual.shop.test") == "200 2"
    strange, misnamed, mutual = map(notes, run.stop())
    assert "issuer" in strange and "'upstream'" in strange
    assert "hostname mismatch" in misnamed
    assert "asks for the client's certificate" in mutual and "'upstream'" not in mutual


def test_a_certificate_gains_no_name_and_loses_none(box):
    site = Site(box)
    site.start(www=(site.real.issue(WWW), ""),
               mixed=(site.real.issue("mixed.shop.test", HOST), ""))
    run = Run(box, site.fault("http.error"))
    assert site.shake(HOST) == 64
    assert site.shake(common_name=False) == CODES["wrong-name"]
    assert site.shake() == site.shake("mixed.shop.test") == "chaos"
    run.stop()


def test_a_client_that_needs_an_rsa_certificate_passes_through(box):
    site = Site(box)
    site.start(www=(site.real.issue("rsa", WWW, algorithm="rsa:2048"), ""))
    run = Run(box, site.fault("http.error"))
    assert site.shake(ciphers="ECDHE+aRSA") == "real"
    assert "the client" in notes(run.stop()[0])


def test_without_an_authority_the_verdict_says_why_nothing_was_struck(box):
    site = Site(box).start()
    run = Run(box, site.fault("http.error", seconds=1, ca=None))
    assert site.shake() == "real"
    assert "TLS connections passed unchanged" in notes(run.finish("inconclusive")[0])


def test_each_certificate_has_one_problem(box):
    site = Site(box)
    stranger = Authority(box.folder, "stranger").issue("strange", "else.test")
    site.start(strange=(stranger, ""))
    run = Run(box, site.fault("tls.certificate", problem="expired", host="strange.*"),
              site.fault("tls.certificate", problem="untrusted", host="bare.*", ca=None),
              *(site.fault("tls.certificate", problem=problem, host=f"{problem}.shop.test")
                for problem in CODES))
    for problem, code in CODES.items():
        assert site.shake(f"{problem}.shop.test") == code
        assert site.curl("/", "-k", name=f"{problem}.shop.test") == "200 2"
    assert site.shake("expired.shop.test", flags=NO_CHECK_TIME) == "chaos"
    assert site.shake("not-yet-valid.shop.test", flags=NO_CHECK_TIME) == "chaos"
    assert site.shake("wrong-name.shop.test", check_name=False) == "chaos"
    assert site.shake("bare.shop.test") == CODES["untrusted"]
    assert site.curl("/", "-k", name="bare.shop.test") == "200 2"
    assert site.shake() == "real"

    shown = box.write("shown.pem", site.shop.call(show, "untrusted.shop.test"))
    assert site.shop.call(shake, shown, "untrusted.shop.test",
                          ssl.VERIFY_X509_PARTIAL_CHAIN) == "Squall untrusted CA"

    # A client that overlooks only dates must not reach a server that nobody has verified.
    assert site.shake("strange.shop.test") == CODES["expired"]
    assert site.curl("/", "-k", name="strange.shop.test").startswith("000")
    assert "issuer" in notes(run.stop()[0])

    # That client must not be taken for one that refused the certificate.
    command = box.run(site.fault("tls.certificate", problem="expired") | {"for": span(1)})
    eventually("the fault", lambda: site.curl("/", "-k", name="strange.shop.test")[:3] == "000")
    assert "Squall that closed" in command.verdict("inconclusive")["reason"]


def show(name):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection((HOST, 443), scaled(5)),
                             server_hostname=name) as sock:
        return ssl.DER_cert_to_PEM_cert(sock.getpeercert(binary_form=True))


def test_bad_files_are_refused_with_the_cause(box):
    box.worker("shop")
    ca, other = Authority(box.folder, "ca"), Authority(box.folder, "other")
    leaf = ca.issue("leaf", WWW)
    os.mkfifo(box.folder / "pipe")
    box.write("locked", subprocess.check_output(
        ["openssl", "pkey", "-in", ca.key, "-aes128", "-passout", "pass:word"]))
    box.standing_agent()
    for files, cause in [
        ({"ca-cert": "missing"}, "missing: No such file"),
        ({"ca-cert": ca.key}, "holds no certificate"),
        ({"ca-cert": "pipe"}, "not a file"),
        ({"ca-cert": leaf, "ca-key": leaf}, "not the certificate of a CA"),
        ({"ca-key": other.key}, "is not the key of 'cert'"),
        ({"ca-key": "locked"}, "pass phrase"),
        ({"ca-upstream": "locked"}, "locked: holds no certificate"),
    ]:
        command = box.inject("http.error", cgroup="shop",
                             **({"ca-cert": ca.cert, "ca-key": ca.key} | files))
        command.verdict("refused")
        assert cause in command.output
