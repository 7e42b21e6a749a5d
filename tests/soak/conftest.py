def pytest_addoption(parser):
    parser.addoption("--soak-seconds", type=float, default=20, help="how long the load lasts")
