"""What a run must leave as it found it, read with the system's own tools."""

import contextlib
import ctypes
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Iterable, Iterator

from tests.harness.network import Netns

# Not the carrier or the operational state, which settle by themselves after a link is made.
LINK_KEYS = ["ifindex", "ifname", "address", "mtu", "txqlen", "master", "xdp", "promiscuity",
             "gso_max_size", "gso_max_segs"]


def sysctls(folder: str = "/proc/sys/net") -> Iterator[str]:
    """Those that can be both read and set. There are thousands, so each gets few calls."""
    # A link of Squall's may go, and its folder with it.
    with contextlib.suppress(FileNotFoundError):
        for entry in list(os.scandir(folder)):
            if entry.is_dir():
                yield from sysctls(entry.path)
            # The first listener makes up the key for TCP Fast Open.
            elif entry.name != "tcp_fastopen_key" and (value := read_setting(entry.path)):
                yield f"{entry.path} = {value!r}"


def read_setting(path: str) -> bytes | None:
    try:
        fd = os.open(path, os.O_RDWR)
        try:
            return os.read(fd, 4096)
        finally:
            os.close(fd)
    except OSError:
        return None


def netns_facts(netns: Netns) -> Iterator[str]:
    links = json.loads(netns.output("ip", "-json", "-details", "address"))
    for link in links:
        addresses = [a["local"] for a in link["addr_info"] if a["scope"] != "link"]
        yield f"link {[link.get(key) for key in LINK_KEYS]} {'UP' in link['flags']} {addresses}"
    filters = [f"filter show dev {link['ifname']} {side}"
               for link in links for side in ("root", "ingress", "egress")]
    # A link of Squall's may go between the two commands.
    with contextlib.suppress(subprocess.CalledProcessError):
        yield from netns.tc("qdisc show", *filters).splitlines()
    yield from netns.output("nft", "--stateless", "list", "ruleset").splitlines()
    with netns.entered():
        yield from list(sysctls())


def cgroup_facts() -> Iterator[str]:
    for folder, _, _ in os.walk("/sys/fs/cgroup"):
        yield f"cgroup {folder}"
    tree = subprocess.run(["bpftool", "cgroup", "tree", "/sys/fs/cgroup"], capture_output=True)
    yield from tree.stdout.decode().splitlines()


def host_facts(namespaces: Iterable[Netns]) -> set[str]:
    facts = {f"{netns.name}: {fact}" for netns in namespaces for fact in netns_facts(netns)}
    return facts | set(cgroup_facts()) | set(Path("/proc/self/mounts").read_text().splitlines())


def bpf_objects_held(pid: int) -> set[tuple[str, int]]:
    """BPF ids are machine-wide, so a sandbox's own are learnt from its processes' descriptors."""
    held: set[tuple[str, int]] = set()
    with contextlib.suppress(OSError):
        for info in Path(f"/proc/{pid}/fdinfo").iterdir():
            with contextlib.suppress(OSError):
                found = re.findall(r"^(prog|map|link)_id:\s+(\d+)", info.read_text(), re.MULTILINE)
                held |= {(kind, int(number)) for kind, number in found}
    return held


def bpf_object_exists(kind: str, number: int) -> bool:
    """Opens nothing, unlike bpftool: the kernel leaks a program array that is opened as it dies."""
    found = ctypes.c_uint32()
    get_next_id = getattr(ctypes.CDLL("libbpf.so.1"), f"bpf_{kind}_get_next_id")
    return get_next_id(number - 1, ctypes.byref(found)) == 0 and found.value == number


def bpf_objects_alive(objects: set[tuple[str, int]]) -> set[tuple[str, int]]:
    return {item for item in objects if bpf_object_exists(*item)}
