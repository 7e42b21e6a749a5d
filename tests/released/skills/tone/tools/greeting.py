from skillhost import tool


@tool
def greeting() -> str:
    """Give the house greeting."""
    return "Good day"
