"""What it takes to add a host: a coding agent whose hooks call Capsule."""

from capsule_plugins.kit.hosts.host import Answer, Host, SkillFolder, host_named, hosts_of

__all__ = ["Answer", "Host", "SkillFolder", "host_named", "hosts_of"]
