"""The code that the docs describe."""

ORDERS: dict[int, float] = {}


def place_order(price: float, quantity: int = 1) -> int:
    number = len(ORDERS) + 1
    ORDERS[number] = price * quantity
    return number


def refund(order: int, share: float = 1.0) -> float:
    amount = ORDERS[order] * share
    ORDERS[order] -= amount
    return amount
