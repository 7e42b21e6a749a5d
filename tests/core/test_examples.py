import runpy

from support.skills import REPOSITORY


def test_the_scripted_agent_loop_refunds_and_keeps_its_rules(capsys):
    runpy.run_path(str(REPOSITORY / "docs/examples/agent_loop.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "scripted" in output
    assert "the skill's rules are kept" in output
    assert "Refunded 42.00 on A-1001" in output
