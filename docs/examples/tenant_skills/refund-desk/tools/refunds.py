from typing import Annotated

from pydantic import Field

from skillhost import ToolContext, ToolError, tool


@tool(approval=True)
async def refund(order_id: str, amount: Annotated[float, Field(gt=0)], context: ToolContext) -> str:
    """Send money back for an order.

    Args:
        order_id: The order number, such as A-1001.
        amount: How much to refund, at most what was paid.
    """
    # The shop comes from the host, so no argument of the model's can reach another tenant's orders.
    if not await context.deps.refund(order_id, amount, key=context.call_id):
        raise ToolError(f"This shop has no order {order_id} with {amount:.2f} left to refund.")
    return f"Refunded {amount:.2f} on {order_id}."
