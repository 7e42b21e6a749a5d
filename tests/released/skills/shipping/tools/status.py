from skillhost import tool


@tool
def status() -> str:
    """Say where the parcel is."""
    return "The parcel is on its way"
