"""Another program's BPF classifier, which counts the IPv4 datagrams of a Stream."""

import ctypes
import struct
from typing import NamedTuple

from tests.harness import linux
from tests.harness.linux import libbpf
from tests.harness.network import Netns

PASS_ON, ACCEPT = -1, 0
FRAME_LENGTH = 50

MAP_TYPE_ARRAY, PROG_TYPE_SCHED_CLS = 2, 3
TCX_SIDES = {"ingress": 46, "egress": 47}


class Testimony(NamedTuple):
    packets: int
    mark: int  # of the latest
    priority: int


def assemble(record: int, verdict: int) -> bytes:
    """Each row is an operation, its destination and source registers, an offset and a value."""
    rows = [
        (0xb7, 0, 0, 0, verdict),       # r0 = verdict
        (0x61, 2, 1, 0, 0),             # r2 = skb->len
        (0x55, 2, 0, 8, FRAME_LENGTH),  # if r2 != FRAME_LENGTH: return r0
        (0x18, 3, 2, 0, record),        # r3 = the record
        (0x00, 0, 0, 0, 0),
        (0xb7, 2, 0, 0, 1),             # r3->packets += 1
        (0xc3, 3, 2, 0, 0),
        (0x61, 2, 1, 8, 0),             # r3->mark = skb->mark
        (0x63, 3, 2, 4, 0),
        (0x61, 2, 1, 32, 0),            # r3->priority = skb->priority
        (0x63, 3, 2, 8, 0),
        (0x95, 0, 0, 0, 0),             # return r0
    ]
    return b"".join(struct.pack("<BBhi", operation, source << 4 | destination, offset, value)
                    for operation, destination, source, offset, value in rows)


class Witness:
    """Stands on one side, "ingress" or "egress", of a device."""

    def __init__(self, netns: Netns, device: str, side: str, verdict: int = PASS_ON) -> None:
        self.netns, self.device, self.side = netns, device, side
        self.record = libbpf("bpf_map_create", MAP_TYPE_ARRAY, None, 4, 12, 1, None)
        code = assemble(self.record, verdict)
        self.program = libbpf("bpf_prog_load", PROG_TYPE_SCHED_CLS, b"witness", b"MIT", code,
                              ctypes.c_size_t(len(code) // 8), None)

    def add_filter(self, place: str = "prio 1") -> "Witness":
        """The device needs a qdisc for that side."""
        folder = "/sys/fs/bpf"
        linux.mount("bpf", folder)
        libbpf("bpf_obj_pin", self.program, f"{folder}/witness".encode())
        self.netns.tc(f"filter add dev {self.device} {self.side} {place} bpf direct-action "
                      f"object-pinned {folder}/witness")
        linux.call("umount2", folder, 0)
        return self

    def add_tcx(self) -> bool:
        """False on a kernel without those hooks."""
        index = int(self.netns.ip(f"link show {self.device}").split(":")[0])
        try:
            with self.netns.entered():
                libbpf("bpf_link_create", self.program, index, TCX_SIDES[self.side], None)
        except OSError:
            return False
        return True

    def testify(self) -> Testimony:
        """What it has seen since the last call."""
        key, value = ctypes.create_string_buffer(4), ctypes.create_string_buffer(12)
        libbpf("bpf_map_lookup_elem", self.record, key, value)
        libbpf("bpf_map_update_elem", self.record, key, bytes(12), ctypes.c_uint64(0))
        return Testimony(*struct.unpack("3I", value.raw))


def has_tcx(netns: Netns) -> bool:
    return Witness(netns, "lo", "ingress").add_tcx()
