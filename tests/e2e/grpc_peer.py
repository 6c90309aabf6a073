"""A program: `serve ADDRESS [PEM]`, or `call ADDRESS` to call on one channel for each line read.

A line is `METHOD DEADLINE`, and the answer a JSON list: code, message, replies and seconds.
"""

import importlib
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Iterator

grpc: Any = importlib.import_module("grpc")


def count(request: bytes, context: Any) -> Iterator[bytes]:
    yield from (b"1", b"2", b"3")


def fail(request: bytes, context: Any) -> Iterator[bytes]:
    yield b"1"
    context.abort(grpc.StatusCode.NOT_FOUND, "the server's own")


def check_health(request: bytes, context: Any) -> bytes:
    """Both messages have one field: a service's name, and 1 for SERVING or 2 for NOT_SERVING."""
    statuses = {b"": 1, b"\x0a\x09shop.Cart": 1, b"\x0a\x09shop.Till": 2}
    if request not in statuses:
        context.abort(grpc.StatusCode.NOT_FOUND, "unknown service")
    return bytes([0x08, statuses[request]])


def serve(address: str, pem: str = "") -> None:
    echo = grpc.unary_unary_rpc_method_handler(lambda request, context: request)
    methods = {"Get": echo, "Put": echo, "GetAll": echo,
               "Count": grpc.unary_stream_rpc_method_handler(count),
               "Fail": grpc.unary_stream_rpc_method_handler(fail),
               "Chat": grpc.stream_stream_rpc_method_handler(lambda requests, context: requests)}
    server = grpc.server(ThreadPoolExecutor(4), [
        grpc.method_handlers_generic_handler(name, methods) for name in ("shop.Cart", "shop.Till")])
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(
        "grpc.health.v1.Health", {"Check": grpc.unary_unary_rpc_method_handler(check_health)})])
    if pem:
        both = Path(pem).read_bytes()
        server.add_secure_port(address, grpc.ssl_server_credentials([(both, both)]))
    else:
        server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


def call(channel: Any, method: str, deadline: float) -> Iterator[bytes]:
    if method.endswith("/Chat"):
        yield from channel.stream_stream(method)(iter([b"a", b"b"]), deadline)
    elif method.endswith(("/Count", "/Fail")):
        yield from channel.unary_stream(method)(b"", deadline)
    else:
        yield channel.unary_unary(method)(b"hello", deadline)


def obey(address: str) -> None:
    channel = grpc.insecure_channel(address)
    for method, deadline in map(str.split, sys.stdin):
        start, replies, status = time.monotonic(), "", ["OK", ""]
        try:
            for reply in call(channel, method, float(deadline)):
                replies += reply.decode()
        except grpc.RpcError as error:
            status = [error.code().name, error.details()]
        print(json.dumps([*status, replies, time.monotonic() - start]), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(*sys.argv[2:])
    else:
        obey(sys.argv[2])
