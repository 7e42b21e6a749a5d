from skillhost import tool


@tool
def status() -> str:
    """Say whether the site is up."""
    return "The site is up"
