"""What it takes to add a host: a coding agent whose hooks call Capsule."""

from capsule_plugins.kit.hosts.host import STANDING_TOKENS, Answer, Host, SkillFolder, host_named, hosts_of

__all__ = ["STANDING_TOKENS", "Answer", "Host", "SkillFolder", "host_named", "hosts_of"]
