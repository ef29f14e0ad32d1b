from pathlib import Path

from capsule_terraform import plugin

from capsule_core.rules import RuleFiles
from capsule_core.testing import isolated_engine

PLAN = Path(__file__).with_name("plan.txt").read_text()


def test_each_pattern_matches_its_sample():
    assert RuleFiles(plugin.RULES).check() == []


def test_only_the_last_wait_is_shown():
    output = "".join(f"aws_db_instance.shop: Still creating... [{n}0s elapsed]\n" for n in range(1, 31))
    with isolated_engine(plugin) as engine:
        view = engine.reduce(output, command="terraform apply", exit_code=0)
        assert view.text.startswith("[lines 1-29 omitted: waiting]\naws_db_instance.shop: Still creating... [300s")


def test_a_plan_keeps_its_changes():
    with isolated_engine(plugin) as engine:
        view = engine.reduce(PLAN, command="terraform plan", exit_code=0)
        assert "Refreshing" not in view.text
        assert engine.call("changes", view.capsule_id).text == "aws_s3_bucket.logs will be destroyed"


def test_a_failed_init_is_shown_whole():
    output = "".join(f"- Installing example/provider{n} v1.0.0...\n" for n in range(20))
    with isolated_engine(plugin) as engine:
        assert "provider downloads" in engine.reduce(output, command="terraform init", exit_code=0).text
        assert engine.reduce(output, command="terraform init", exit_code=1).text == output
