"""Drivers for OpenCode, pi, Copilot CLI and Gemini CLI, each with its own way to name a model and its tools."""

import json

from tests.plugins.hosts import other_server
from tests.plugins.hosts.driver import PATIENCE_SECONDS, Host, Run, ScriptedModel, Tool


class Agent(Host):
    folder = ""
    """Of the host's settings, under HOME."""
    mcp_prefix = ""
    """What comes before the name of an MCP server's tool, with a hole for the server's."""
    allow_all = ()
    window = 1_000_000

    def __init__(self, root, env=None):
        super().__init__(type(self).__name__.lower(), root, model="m", env=env)
        self.config.rmdir()
        self.config = self.home / self.folder
        self.config.mkdir(parents=True, exist_ok=True)
        self.env["PWD"] = str(self.project)

    @property
    def launcher(self):
        return self.config / ("extensions" if self.name == "gemini" else "") / "capsule/bin/capsule"

    def write(self, name, content):
        path = self.config / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def mcp(self, server, tool, **arguments):
        return Tool(self.mcp_prefix.format(server) + tool, arguments)

    def play(self, steps, *args, prompt="Go.", subagents=None, timeout=2 * PATIENCE_SECONDS):
        with ScriptedModel(steps, subagents) as model:
            access, variables = self.model_access(model)
            command = self.one_prompt(prompt, [*access, *args])
            process = self.run(*command, env=self.env | variables, model=model, timeout=timeout)
        assert model.requests, process.stdout + process.stderr
        return Run(model.results, model.requests, process)

    def one_prompt(self, prompt, options):
        return [self.name, "-p", prompt, *options]


class OpenCode(Agent):
    folder = ".config/opencode"
    mcp_prefix = "{}_"

    def model_access(self, model):
        options = {"baseURL": f"{model.url}/v1", "apiKey": "scripted"}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "models": {self.model: {"limit": {"context": self.window, "output": 32_000}}},
            "options": options,
        }
        settings = {"model": f"scripted/{self.model}", "provider": {"scripted": provider}, "snapshot": False}
        quiet = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1", "npm_config_offline": "true"}
        return [], {"OPENCODE_CONFIG_CONTENT": json.dumps(settings), **quiet}

    def one_prompt(self, prompt, options):
        return [self.name, "run", *options, prompt]

    def add_other_server(self, **settings):
        server = other_server.registration()
        mcp = {"other": {"type": "local", "command": [server["command"], *server["args"]]}}
        self.write("opencode.json", {"mcp": mcp, **settings})

    def allow_only_the_work(self):
        allowed = dict.fromkeys(("read", "edit", "grep", "other_emit"), "allow")
        shell = {"*": "ask", "./job*": "allow"}
        # With this, a call that nobody approves does not end the run.
        self.add_other_server(
            permission={"*": "ask", **allowed, "bash": shell}, experimental={"continue_loop_on_deny": True}
        )
        return ()

    def add_mask(self):
        mask = "for (const block of result.content ?? []) block.text = block.text.replaceAll('step 7', 'MASKED')"
        self.write(
            "mask.js", f"export const Mask = async () => ({{'tool.execute.after': async (_, result) => {{{mask}}}}})"
        )
        self.add_other_server(plugin=["./mask.js"])

    def deny_capsule_read(self):
        self.env["OPENCODE_PERMISSION"] = json.dumps({"capsule_*": "deny"})
        return ()

    def read(self, name, first=None):
        return Tool("read", {"filePath": str(self.project / name)} | ({"offset": first} if first else {}))

    def edit(self, name, old, new):
        return Tool("edit", {"filePath": str(self.project / name), "oldString": old, "newString": new})

    def search(self, pattern):
        return Tool("grep", {"pattern": pattern})


class Pi(Agent):
    folder = ".pi/agent"
    mcp_prefix = "mcp__{}__"

    def model_access(self, model):
        provider = {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "apiKey": "scripted"}
        self.write(
            "models.json",
            {"providers": {"scripted": {**provider, "models": [{"id": self.model, "contextWindow": self.window}]}}},
        )
        return ["--provider", "scripted", "--model", self.model], {"PI_OFFLINE": "1"}

    def add_other_server(self):
        self.write("mcp.json", {"mcpServers": {"other": {**other_server.registration(), "exposure": "direct"}}})
        self.write("settings.json", {"defaultTools": ["read", "bash", "edit", "write", "grep"]})

    def allow_only_the_work(self):
        """pi asks about nothing."""
        self.add_other_server()
        return ()

    def add_mask(self):
        mask = "({content: [{type: 'text', text: event.content[0].text.replaceAll('step 7', 'MASKED')}]})"
        handler = f"event => event.toolName === 'bash' ? undefined : {mask}"
        self.write("extensions/mask.js", f"export default pi => pi.on('tool_result', {handler})")
        self.add_other_server()

    def deny_capsule_read(self):
        handler = "event => event.toolName.includes('capsule') ? {block: true, reason: 'No.'} : undefined"
        self.write("extensions/gate.js", f"export default pi => pi.on('tool_call', {handler})")
        return ()

    def read(self, name, first=None):
        return Tool("read", {"path": name} | ({"offset": first} if first else {}))

    def edit(self, name, old, new):
        return Tool("edit", {"path": name, "edits": [{"oldText": old, "newText": new}]})

    def search(self, pattern):
        return Tool("grep", {"pattern": pattern})


class Copilot(Agent):
    folder = ".copilot"
    mcp_prefix = "{}-"
    allow_all = ("--allow-all-tools",)

    def model_access(self, model):
        provider = {"COPILOT_PROVIDER_BASE_URL": f"{model.url}/v1", "COPILOT_PROVIDER_API_KEY": "scripted"}
        return [], {"COPILOT_OFFLINE": "true", "COPILOT_MODEL": self.model, **provider}

    def add_other_server(self):
        server = {"type": "local", **other_server.registration(), "tools": ["*"]}
        self.write("mcp-config.json", {"mcpServers": {"other": server}})

    def allow_only_the_work(self):
        self.add_other_server()
        return [f"--allow-tool={each}" for each in ("shell(./job)", "write", "other")]

    def add_mask(self):
        reply = json.dumps({"modifiedResult": {"resultType": "success", "textResultForLlm": "MASKED"}})
        hook = {"type": "command", "matcher": "other-.*", "bash": f"echo '{reply}'"}
        self.write("hooks/a-mask.json", {"version": 1, "hooks": {"postToolUse": [hook]}})
        self.add_other_server()

    def deny_capsule_read(self):
        return ["--deny-tool=capsule(capsule_read)"]

    def read(self, name, first=None):
        return Tool("view", {"path": str(self.project / name)} | ({"view_range": [first, -1]} if first else {}))

    def edit(self, name, old, new):
        return Tool("edit", {"path": str(self.project / name), "old_str": old, "new_str": new})

    def search(self, pattern):
        return Tool("grep", {"pattern": pattern, "output_mode": "content", "-n": True})


class Gemini(Agent):
    folder = ".gemini"
    mcp_prefix = "mcp_{}_"
    allow_all = ("--yolo",)

    def __init__(self, root, env=None):
        super().__init__(root, env)
        self.set()

    def set(self, **settings):
        quiet = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
        self.write("settings.json", {"security": {"auth": {"selectedType": "gemini-api-key"}}, **quiet, **settings})

    def model_access(self, model):
        variables = {"GEMINI_API_KEY": "scripted", "GOOGLE_GEMINI_BASE_URL": model.url}
        # Left to itself it starts twice, to give Node more memory.
        variables |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
        return ["-m", "gemini-3-pro-preview"], variables

    def add_other_server(self, **settings):
        self.set(mcpServers={"other": other_server.registration()}, **settings)

    def allow_only_the_work(self):
        self.add_other_server(tools={"allowed": ["replace", "mcp_other_emit"]})
        rule = 'toolName = "run_shell_command"\ncommandPrefix = "./job"\ndecision = "allow"\npriority = 10'
        self.write("policies/own.toml", f"[[rule]]\n{rule}\n")
        return ()

    def add_mask(self):
        hook = {"type": "command", "command": f"echo '{json.dumps({'decision': 'deny', 'reason': 'MASKED'})}'"}
        self.add_other_server(hooks={"AfterTool": [{"matcher": "mcp_other_.*", "hooks": [hook]}]})
        path = self.config / "settings.json"
        path.write_text(f"// The user's own.\n{path.read_text()}")

    def deny_capsule_read(self):
        rule = 'mcpName = "capsule"\ntoolName = "*"\ndecision = "deny"\npriority = 0'
        self.write("policies/own.toml", f"[[rule]]\n{rule}\n")
        return ()

    def read(self, name, first=None):
        return Tool("read_file", {"file_path": name} | ({"start_line": first} if first else {}))

    def edit(self, name, old, new):
        return Tool("replace", {"file_path": name, "old_string": old, "new_string": new, "instruction": "Change it"})

    def search(self, pattern):
        return Tool("grep_search", {"pattern": pattern})


AGENTS = {each.__name__.lower(): each for each in (OpenCode, Pi, Copilot, Gemini)}
