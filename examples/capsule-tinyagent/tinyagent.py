"""A made-up host: it runs each argument as a command, and prints what its model would be sent.

If `~/.tinyagent/settings.json` has a `hook`, that program gets each event as JSON, and may answer with a `text`.
"""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

settings = Path.home() / ".tinyagent/settings.json"
hook = json.loads(settings.read_text(encoding="utf-8")).get("hook") if settings.exists() else None
session = os.environ["TINYAGENT_SESSION"] = uuid.uuid4().hex

for command in sys.argv[1:]:
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    reply = {}
    if hook:
        event = {"event": "result", "session": session, "cwd": str(Path.cwd()), "command": command}
        event |= {"output": done.stdout, "status": done.returncode}
        reply = json.loads(subprocess.check_output(hook, input=json.dumps(event), text=True))
    print(f"$ {command}\n{reply.get('text', done.stdout)}")
