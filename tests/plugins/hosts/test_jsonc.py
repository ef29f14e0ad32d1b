"""JSON with comments is read, and edited without losing one."""

import json
import random
import re

from capsule_plugins.kit.hosts.install import jsonc

_TEXTS = ["a", "// no comment", "/* nor this */", 'a "quote", }', "\\", "ü,]"]


def value_of(rng, depth=0):
    if depth and (depth > 2 or rng.random() < 0.5):
        return rng.choice([*_TEXTS, 1, None, [], _TEXTS])
    return {name: value_of(rng, depth + 1) for name in rng.sample(_TEXTS, rng.randrange(4))}


def as_typed(value, rng):
    def gap():
        return rng.choice(["", "", " ", "\n  ", ' // NOTE "{,\n', "/* NOTE }\n */"])

    if not isinstance(value, dict):
        return json.dumps(value)
    members = [f"{gap()}{json.dumps(name)}:{as_typed(each, rng)}{gap()}" for name, each in value.items()]
    return "{" + ",".join(members) + rng.choice(["", "," * bool(members)]) + gap() + "}"


def test_any_file_reads_as_its_content_and_can_be_given_any_other():
    for seed in range(500):
        rng = random.Random(seed)
        content, wanted = value_of(rng), value_of(rng)
        text = "// NOTE {\n" + as_typed(content, rng)
        assert json.loads(jsonc.plain(text)) == content
        assert json.loads(jsonc.plain(jsonc.rewritten(text, wanted))) == wanted, text


def test_adding_a_member_and_taking_it_out_again_keeps_every_comment():
    for seed in range(500):
        rng = random.Random(seed)
        content = value_of(rng)
        text = as_typed(content, rng)
        added = jsonc.rewritten(text, {**content, "capsule": {"command": "x"}})
        assert json.loads(jsonc.plain(added))["capsule"] == {"command": "x"}
        assert re.sub(r"\s", "", jsonc.rewritten(added, content)) == re.sub(r"\s", "", text)
