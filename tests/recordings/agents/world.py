"""The tools of the agents here. Each prints its call."""

import json
import os

WORLD = json.loads(os.environ["WORLD"])
SYSTEM, TASK = f"You work in a shop. Today is {WORLD['day']}.", f"Refund the last order of {WORLD['customer']}."


def _called(name, result, **arguments):
    os.write(1, json.dumps([name, arguments]).encode() + b"\n")  # at once, since tools run side by side
    return result


def find_order(customer: str) -> str:
    """Find a customer's last order."""
    return _called("find_order", f"Order {WORLD['order']}", customer=customer)


def get_item(order: str) -> str:
    """Say what was ordered."""
    return _called("get_item", "A kettle.", order=order)


def get_policy(order: str) -> str:
    """Say until when an order is refunded."""
    return _called("get_policy", WORLD["policy"], order=order)


def refund(order: str, day: str) -> str:
    """Refund an order."""
    return _called("refund", "Done.", order=order, day=day)


TOOLS = [find_order, get_item, get_policy, refund]


def ordered(results):
    return results[::-1] if WORLD["reverse"] else results
