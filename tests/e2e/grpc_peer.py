"""A program: `serve ADDRESS`, or `call ADDRESS` to make a call on one channel for each line read.

A line is `METHOD DEADLINE`, and the answer a JSON list: code, message, replies and seconds.
"""

import importlib
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Iterator

grpc: Any = importlib.import_module("grpc")


def count(request: bytes, context: Any) -> Iterator[bytes]:
    yield from (b"1", b"2", b"3")


def fail(request: bytes, context: Any) -> Iterator[bytes]:
    yield b"1"
    context.abort(grpc.StatusCode.NOT_FOUND, "the server's own")


def serve(address: str) -> None:
    echo = grpc.unary_unary_rpc_method_handler(lambda request, context: request)
    methods = {"Get": echo, "Put": echo, "GetAll": echo,
               "Count": grpc.unary_stream_rpc_method_handler(count),
               "Fail": grpc.unary_stream_rpc_method_handler(fail),
               "Chat": grpc.stream_stream_rpc_method_handler(lambda requests, context: requests)}
    server = grpc.server(ThreadPoolExecutor(4), [
        grpc.method_handlers_generic_handler(name, methods) for name in ("shop.Cart", "shop.Till")])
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
    {"serve": serve, "call": obey}[sys.argv[1]](sys.argv[2])
