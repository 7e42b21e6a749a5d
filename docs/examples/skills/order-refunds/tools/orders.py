from skillhost import ToolError, tool

ORDERS = {
    "A-1001": {"item": "Ceramic teapot", "paid": 42.0, "days_since_delivery": 3},
    "A-1002": {"item": "Linen apron", "paid": 28.5, "days_since_delivery": 45},
}


@tool
def look_up_order(order_id: str) -> dict[str, object]:
    """Get an order's item, the amount paid and its age.

    Args:
        order_id: The order number, such as A-1001.
    """
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}. Ask the customer to check the number.")
    return ORDERS[order_id]


@tool
async def refund_order(order_id: str, amount: float, reason: str) -> str:
    """Send money back to the card that paid for an order.

    Args:
        order_id: The order number.
        amount: How much to refund, at most what was paid.
        reason: Why, in the customer's words.
    """
    paid = look_up_order(order_id)["paid"]
    if not 0 < amount <= paid:
        raise ToolError(f"The amount must be above 0 and at most {paid:.2f}.")
    return f"Refunded {amount:.2f} on {order_id}: {reason}"
