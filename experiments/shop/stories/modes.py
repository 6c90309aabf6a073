"""Criticality modes: a game day that goes from green through orange to red, and back."""

from typing import Mapping

from experiments.shop import storefront
from experiments.shop.story import Story, start_service
from tests.harness.network import End
from tests.harness.sandbox import Sandbox
from tests.harness.services import start_nginx


def open_shop(box: Sandbox, protected: bool) -> Mapping[str, object]:
    modes = box.folder / "mode"
    modes.mkdir()
    (modes / "green").touch()
    switch = box.write("shop-mode", storefront.switch_script(modes))
    switch.chmod(0o755)
    copy = box.write("copy.html", storefront.STATIC_COPY)

    start_service(box, "recommender", storefront.run_recommender, storefront.RECOMMENDER)
    start_service(box, "storefront", lambda: storefront.run_storefront(modes),
                  storefront.STOREFRONT)
    start_nginx(box, "shop/nginx", End(box.host, "lo", storefront.FRONT.host, "::1"),
                storefront.front_servers(modes, copy, closes_orders=protected),
                storefront.FRONT.port)
    return {"switch": switch, "front_service": "shop/nginx", "backend_service": "shop/storefront",
            "optional_service": "shop/recommender", "success": "95%", "rate": "25/s",
            "baseline": "1s", "takes_effect": "300ms", "step": "1s", "red_for": "1.7s",
            "recovery": "3s"}


STORIES = [
    Story("modes/game-day", open_shop, "in red, nginx still sends orders to the backend",
          r"backend_calls\.count"),
]
