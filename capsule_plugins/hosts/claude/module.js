// Capsule's module in Claude Code. It hands the server each result as the model is about to get it, after every
// other hook, and puts the server's permission questions to the host. All decisions are the server's.
// Whatever goes wrong here, the host keeps its own text, and a question counts as refused.

const TIMEOUT_SECONDS = 10
const HOOK_TOOL = 'mcp__plugin_capsule_capsule__hook'
const OWN_TOOLS = ['mcp__plugin_capsule_capsule__capsule', 'mcp__plugin_capsule_capsule__capsule_read']
const calls = new Map()
const modules = {}
const offered = new Map()
let reported

async function ask($, fields) {
  const session = { host: 'claude', session_id: await $.session.id(), cwd: await $.session.cwd() }
  // The deadline tells a late server that nobody will see its answer.
  const limits = { timeout_seconds: TIMEOUT_SECONDS, deadline_ms: Date.now() + TIMEOUT_SECONDS * 900 }
  const request = { ...session, ...limits, ...fields }
  let timer
  const reply = await Promise.race([
    $.mcp.call('plugin:capsule:capsule', 'hook', request, { asApp: true }),
    new Promise((resolve) => (timer = $.clock.after(TIMEOUT_SECONDS * 1000, resolve))),
  ]).finally(() => timer?.cancel())
  if (!reply || reply.isError) throw new Error('Capsule did not answer')
  return JSON.parse(reply.content[0].text)
}

// Tells the server what only the host knows, whenever that has changed.
async function report($) {
  const { hooks, sandbox } = await $.settings.read()
  const facts = { hooks, sandbox, modules, window: (await $.session.usage()).context.window }
  const key = JSON.stringify([await $.session.id(), facts])
  if (key !== reported && (await ask($, { hook_event_name: 'ModuleReport', facts })).noted) reported = key
}

async function verdict($, agentId, [tool, input]) {
  const tools = offered.get(agentId) ?? offered.get(undefined)
  if (tools && !tools.has(tool)) return { absent: true }
  return $.tool.check({ tool, input }).catch(() => ({ absent: true }))
}

async function answerQuestions($, call, isRunning) {
  let answers = []
  while (isRunning()) {
    const reply = await ask($, { hook_event_name: 'ModuleVerdicts', tool_use_id: call.tool_use_id, answers })
    if (!reply.questions) return
    answers = await Promise.all(reply.questions.map((question) => verdict($, call.agentId, question)))
  }
}

// After a resume the host no longer knows a shortened Read for one. If the file is unchanged, read it again unseen.
async function readAgain($, call) {
  const input = { file_path: call.file_path }
  const { unchanged } = await ask($, { hook_event_name: 'ModuleUnread', agent_id: call.agentId, ...input })
  if (!unchanged || (await $.tool.check({ tool: 'Read', input })).decision !== 'allow') return false
  const read = await $.tool.call({ tool: 'Read', ...input })
  return !read.deny && !read.isError
}

async function shortened($, event, block) {
  const call = calls.get(block.tool_use_id)
  if (!calls.delete(block.tool_use_id)) return block
  const fields = { ...call, tool_use_id: block.tool_use_id, content: block.content, is_error: block.is_error }
  const { text } = await ask($, { hook_event_name: 'ModuleResult', agent_id: event.agentId, ...fields })
  return text === undefined ? block : { ...block, content: text }
}

export function register(on) {
  on('engine.create', ($, event, next) => {
    for (const name of event.plugins) if (!/^(capsule$|cc-plugin-)/.test(name)) modules[name] ??= null
    return next(event)
  })
  on('plugin.register', ($, event, next) => {
    if (event.name !== 'capsule' && event.uses.events.length) modules[event.name] = event.uses.events
    return next(event)
  })
  on('tool.offer', async ($, event, next) => {
    const answer = await next(event)
    if (event.for === 'list') {
      if (!offered.has(event.agentId)) offered.set(event.agentId, new Set())
      offered.get(event.agentId)[answer.isOffered ? 'add' : 'delete'](event.tool)
    }
    return answer
  })
  on('tool.call', async ($, call, next) => {
    if (call.tool === HOOK_TOOL || next.origin.plugin !== 'engine') return next(call)
    await report($).catch(() => {})
    let outcome = await next(call)
    const isUnread = outcome.isError && ['Edit', 'Write'].includes(call.tool) && /\bread\b/i.test(outcome.text ?? '')
    if (isUnread && (await readAgain($, call).catch(() => false))) outcome = await next(call)
    const { tool, tool_use_id, agentId, ...tool_input } = call
    calls.set(tool_use_id, { tool_name: tool, tool_input, tool_response: outcome.result })
    return outcome
  })
  on('tool.run', { tool: OWN_TOOLS }, async ($, call, next) => {
    let running = true
    answerQuestions($, call, () => running).catch(() => {})
    return next(call).finally(() => (running = false))
  })
  on('session.append', { door: 'tool-result' }, async ($, event, next) => {
    const content = []
    for (const block of event.message.content) content.push(await shortened($, event, block).catch(() => block))
    return next({ ...event, message: { ...event.message, content } })
  })
}
