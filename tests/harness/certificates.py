"""Certificate authorities, made with the openssl command."""

import subprocess
from pathlib import Path

EC = "ec -pkeyopt ec_paramgen_curve:P-256"


class Authority:
    """A root, or with `parent` an intermediate. `algorithm` follows openssl's -newkey."""

    def __init__(self, folder: Path, name: str, parent: "Authority | None" = None,
                 algorithm: str = EC) -> None:
        self.folder = folder
        self.cert, self.key = make(folder, name, parent, algorithm, [
            "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign,cRLSign"])

    def issue(self, name: str, *hosts: str, algorithm: str = EC) -> Path:
        """One file with a certificate for these names and addresses, and its key."""
        names = ",".join(f"IP:{host}" if ":" in host or host[-1].isdigit() else f"DNS:{host}"
                         for host in hosts)
        parts = make(self.folder, name, self, algorithm,
                     ["basicConstraints=CA:FALSE"] + ([f"subjectAltName={names}"] if hosts else []))
        both = self.folder / f"{name}.pem"
        both.write_text("".join(part.read_text() for part in parts))
        return both


def make(folder: Path, name: str, signer: Authority | None, algorithm: str,
         extensions: list[str]) -> tuple[Path, Path]:
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-config", "/dev/null", "-noenc", "-days", "2",
               "-newkey", *algorithm.split(), "-subj", f"/CN={name}", "-out", str(cert),
               "-keyout", str(key)]
    if signer:
        command += ["-CA", str(signer.cert), "-CAkey", str(signer.key)]
    for extension in [*extensions, "subjectKeyIdentifier=hash", "authorityKeyIdentifier=keyid"]:
        command += ["-addext", extension]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return cert, key
