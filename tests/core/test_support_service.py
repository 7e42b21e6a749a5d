import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from support.skills import REPOSITORY

pytestmark = pytest.mark.slow


def test_a_conversation_moves_to_another_process_for_its_approval(tmp_path):
    database = tmp_path / "shop.db"

    def replica(*request):
        command = [sys.executable, REPOSITORY / "docs/examples/support_service.py", database, *request]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def refunds():
        with closing(sqlite3.connect(database)) as connection:
            return connection.execute("SELECT tenant, order_id, amount FROM refunds").fetchall()

    assert "a colleague will approve it. Happy brewing" in replica("chat", "teahouse", "1", "refund 40 on A-1001")
    assert "Ride safe" in replica("chat", "bikeshop", "1", "refund 2 on A-1001")
    assert refunds() == []
    assert "Refunded 40.00 on A-1001. Happy brewing" in replica("approve", "teahouse", "1")
    assert "no order A-1001" in replica("approve", "bikeshop", "1")
    assert "Nothing awaits" in replica("approve", "teahouse", "1")
    assert refunds() == [("teahouse", "A-1001", 40)]
