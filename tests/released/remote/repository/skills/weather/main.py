def forecast() -> str:
    """Give the forecast."""
    return "Sunny"


def get_tools():
    return [forecast]
