from pathlib import Path

from capsule_terraform import plugin

from capsule_core.testing import capture_of, isolated_engine

PLAN = Path(__file__).with_name("plan.txt").read_text()


def test_other_programs_are_left_alone():
    assert plugin.fold_refreshes(capture_of(PLAN, command="cat plan.txt")) is None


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
