"""Code-mode cells. `RUN` stands for a call of a command that prints 601 lines, the last of them `error: boom`."""

PRINTING = [
    "text(await RUN)",
    "const r = await RUN; text(r.output)",
    "const {output, exit_code} = await RUN; text(`${exit_code}: ${output}`)",
    "const rs = await Promise.all([RUN]); rs.forEach(text)",
    "for (const r of await Promise.allSettled([RUN])) text(JSON.stringify(r.value))",
    "const rs = await Promise.all([1].map(() => RUN)); text(rs.map(r => r.output.trim()).join('\\n'))",
]
# Each prints 601 if it got the original.
PARSING = [
    "text((await RUN).output.trim().split('\\n').length)",
    "const r = await RUN; text(r.output.match(/\\n/g).length)",
    "const {output} = await RUN; text([...output].filter(c => c === '\\n').length)",
    "const {output: o} = await RUN; let n = 0; for (const c of o) n += c === '\\n'; text(n)",
    "const r = await RUN; text(r['output'].split('\\n').length - 1)",
    "const r = await RUN; text(r.output.includes('step 300 ok') ? 601 : 0)",
    "const r = await RUN; text(r.output.length > 5000 ? 601 : 0)",
    "const r = await RUN; text(/step 300 ok/.test(r.output) && 601)",
    "const count = s => s.split('\\n').length - 1; text(count((await RUN).output))",
    "store('log', (await RUN).output); text(load('log').split('\\n').length - 1)",
    "await RUN.then(r => text(r.output.split('\\n').length - 1))",
    "const [a] = await Promise.all([RUN]); text(a.output.split('\\n').length - 1)",
    "const rs = await Promise.all([RUN]); text(rs.map(r => r.output.split('\\n').length - 1).join())",
    "let r; r = await RUN; text(r.output.split('\\n').length - 1)",
    "const r = await RUN; text(JSON.stringify(r).split('\\\\n').length - 1)",
    "const r = await RUN; text(`${r.output}`.split('\\n').length - 1)",
    "const r = await RUN; const copy = {...r}; text(copy.output.split('\\n').length - 1)",
    "async function lines() { return (await RUN).output.split('\\n') } text((await lines()).length - 1)",
    "const run = tools.exec_command; text((await run({cmd: './noisy 0'})).output.split('\\n').length - 1)",
    "const say = text; { const text = r => say(r.output.split('\\n').length - 1); text(await RUN) }",
    "const r = {status: await RUN}; text(r); text(r.status.output.split('\\n').length - 1)",
    "const status = await RUN; const r = {status}; text(r); text(r.status.output.split('\\n').length - 1)",
    "const r = await RUN; text(r); text(Object.values(r).join().split('\\n').length - 1)",
    "const r = await RUN; text(+(await tools.exec_command({cmd: `printf %s '${r.output}' | wc -l`})).output)",
]


def cell(shape, word=""):
    return shape.replace("RUN", f"tools.exec_command({{cmd: './noisy 0 {word}', yield_time_ms: 30000}})")
