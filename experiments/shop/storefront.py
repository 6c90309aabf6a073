"""A storefront with criticality modes, its optional recommendations, and the nginx in front.

The mode is the name of the one file in a folder, which both the storefront and nginx look at.
"""

from pathlib import Path

from experiments.shop.web import Reply, Request, call, serve
from tests.harness.traffic import Address

FRONT = Address("127.0.0.1", 8080)
STOREFRONT = Address("127.0.0.1", 9000)
RECOMMENDER = Address("127.0.0.1", 9100)

STATIC_COPY = "<h1>The shop</h1><p>Ordering is closed for now.</p>\n"


def switch_script(modes: Path) -> str:
    return f'#!/bin/sh\n[ -e "{modes}/$1" ] || mv "{modes}"/* "{modes}/$1"\n'


def front_servers(modes: Path, copy: Path, closes_orders: bool) -> str:
    """Unless it `closes_orders`, red mode leaves them to the storefront."""
    closed = f"if (-f {modes}/red) {{ return 503; }}" if closes_orders else ""
    return f"""
    server {{
        listen {FRONT};
        location / {{
            if (-f {modes}/red) {{ rewrite ^ /{copy.name} last; }}
            proxy_pass http://{STOREFRONT};
        }}
        location /order {{
            {closed}
            proxy_pass http://{STOREFRONT};
        }}
        location = /{copy.name} {{
            internal;
            root {copy.parent};
            add_header Cache-Control "no-cache, no-store";
        }}
    }}
    """


def run_recommender() -> None:
    serve(RECOMMENDER, lambda _: Reply(["teapot", "strainer"]))


def run_storefront(modes: Path) -> None:
    def answer(request: Request) -> Reply:
        if request.path == "/order":
            return Reply({"order": "placed"}, 201)
        if (modes / "green").exists():
            return Reply({"products": ["tea"], "recommended": call(RECOMMENDER, "/", 2)})
        return Reply({"products": ["tea"], "banner": "Some features are resting."})

    serve(STOREFRONT, answer)
