from skillhost import tool


@tool
def invoice(number: int, currency: str = "EUR") -> str:
    """Find an invoice."""
    return f"Invoice {number} in {currency}"


@tool(approval=True)
def refund(number: int) -> str:
    """Pay an invoice back."""
    return f"Refunded invoice {number}"
