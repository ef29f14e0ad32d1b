"""The tests that every host must pass. They need pytest only when they run."""

import abc
import json
import os
from pathlib import Path
from typing import Any, ClassVar

from capsule_core import Effect, Engine, UnknownCapsuleError, project_of, recovery_id
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.install.installer import plan_install, plan_uninstall

_LOG = "".join(f"tests/test_shop.py::test_price_{n} PASSED [{n // 2:3}%]\n" for n in range(200))
_WORDS = "invoice ledger refund tenant cursor bucket socket parser schema window buffer worker router".split()
_TEXT = "".join(" ".join(_WORDS[(n * k + k // 2) % 13] for k in range(1, 4 + n % 7)) + f" {n}.\n" for n in range(60))


class HostContract(abc.ABC):
    """Subclass it as `Test...`, name the host's class, and say what the host's events and replies look like."""

    host_class: ClassVar[type[Host]]

    @abc.abstractmethod
    def result_event(self, session: str, cwd: Path, output: str) -> dict[str, Any]:
        """Give the event that the host sends after a tool has succeeded with this *output*."""

    @abc.abstractmethod
    def compaction_event(self, session: str, cwd: Path) -> dict[str, Any] | None:
        """Give the event that says that the history was replaced, or `None` if the host cannot tell readers apart."""

    @abc.abstractmethod
    def replacement(self, reply: Any) -> str | None:
        """Give the text that the host would show in place of the output after this *reply*, if any."""

    def test_a_long_output_is_replaced_by_a_view_that_expands_in_its_project_only(self, tmp_path: Path) -> None:
        host = self._host(tmp_path)
        view = self._deliver(host, "a", tmp_path / "project", _LOG)
        capsule_id = next(filter(None, map(recovery_id, view.split("\n"))), None)  # The host's own words may follow.
        assert capsule_id and len(view) < len(_LOG) / 2
        assert host.engine.within(project_of(tmp_path / "project")).expand(capsule_id).strip() == _LOG.strip().encode()
        try:
            host.engine.within(project_of(tmp_path / "home")).expand(capsule_id)
        except UnknownCapsuleError:
            return
        raise AssertionError("Another project can expand the id.")

    def test_a_short_output_and_one_with_a_key_are_left_alone(self, tmp_path: Path) -> None:
        host = self._host(tmp_path)
        key = f"-----BEGIN PRIVATE KEY-----\n{'MIIEvQ' * 10}\n-----END PRIVATE KEY-----\n"
        for output in ("done\n", _LOG + key):
            assert self._deliver(host, "a", tmp_path / "project", output) == output
        assert host.engine.store.usage().entries == 0

    def test_only_a_reader_that_has_the_text_is_referred_to_it(self, tmp_path: Path) -> None:
        host, cwd = self._host(tmp_path), tmp_path / "project"

        def is_shown(session: str, *, commit: bool = True) -> bool:
            return _TEXT.splitlines()[30] in self._deliver(host, session, cwd, _TEXT, commit=commit)

        assert is_shown("a", commit=False)
        assert is_shown("a"), "A reply that never went out counts as shown."
        assert is_shown("b"), "Another session is referred to it."
        if (compaction := self.compaction_event("a", cwd)) is not None:
            assert not is_shown("a"), "A repeat is sent again in full."
            host.answer(compaction, None).commit()
        assert is_shown("a"), "The reader is referred to text that it may no longer have."

    def test_a_call_that_the_host_knows_nothing_of_may_touch_nothing(self, tmp_path: Path) -> None:
        caller = self._host(tmp_path).caller({}, preapproved=True)
        for effect in (Effect.READ, Effect.WRITE, Effect.EXECUTE, Effect.NETWORK):
            assert caller.refusals(effect, [str(tmp_path / "project/a.py")])

    def test_an_install_is_complete_at_once_and_an_uninstall_leaves_no_file(self, tmp_path: Path) -> None:
        host = self._host(tmp_path)
        plan = plan_install(host)
        assert all(change.path.is_relative_to(host.config_folder) for change in plan.changes)
        assert host.config_folder.is_relative_to(tmp_path.resolve()), "The folder has to follow `engine.environ`."
        plan.apply()
        assert not plan_install(host).changes
        plan_uninstall(host).apply()
        assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file()]

    def _host(self, tmp_path: Path) -> Host:
        for name in ("home", "project"):
            (tmp_path / name).mkdir()
        home = str(tmp_path.resolve() / "home")
        environ = {"HOME": home, "USERPROFILE": home, "PATH": os.environ.get("PATH", "")}
        return self.host_class(Engine(tmp_path / "state", environ=environ))

    def _deliver(self, host: Host, session: str, cwd: Path, output: str, *, commit: bool = True) -> str:
        """Give what the model gets."""
        answer = host.answer(self.result_event(session, cwd, output), None)
        if commit:
            answer.commit()
        return self.replacement(json.loads(json.dumps(answer.reply))) or output
