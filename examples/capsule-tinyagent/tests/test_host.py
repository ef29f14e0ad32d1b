from capsule_tinyagent.plugin import TinyAgent

from capsule_plugins.kit.hosts.testing import HostContract


class TestTinyAgent(HostContract):
    host_class = TinyAgent

    def result_event(self, session, cwd, output):
        return {
            "event": "result",
            "session": session,
            "cwd": str(cwd),
            "command": "./job",
            "output": output,
            "status": 0,
        }

    def compaction_event(self, session, cwd):
        return {"event": "compact", "session": session, "cwd": str(cwd)}

    def replacement(self, reply):
        return reply.get("text")
