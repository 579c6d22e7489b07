"""Deleting an order is beyond what runs unasked, so a person sees the request and decides."""

from models import choose_model

import apibelt
from apibelt.demo import serve
from apibelt.integrations.agent import Agent


def approve(call):
    print(call)
    try:
        return input("Run it? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


model = choose_model(("deleteOrder", {"order_id": 1001}))

with serve() as url, apibelt.load(url, include="orders", approve=approve) as api:
    print(Agent(api, **model).ask("Delete order 1001."))
    print("Open orders:", api.call("listOrders", select="[].id").content)
