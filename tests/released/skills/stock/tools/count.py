from skillhost import tool


@tool
def count() -> str:
    """Count the teapots."""
    return "12 teapots"
