def pytest_addoption(parser):
    parser.addoption("--soak-seconds", type=float, default=20, help="how long the load lasts")
    parser.addoption("--soak-rounds", type=int, default=4, help="how many turns each tenant of the service has")
