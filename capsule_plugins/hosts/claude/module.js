// Capsule's module in Claude Code. It hands the server each result as the model is about to get it, after every
// other hook, and puts the server's permission questions to the host. All decisions are the server's.
// It also lets the server fold the history, in the place of a compaction.
// Whatever goes wrong here, the host keeps its own text and history, and a question counts as refused.

import { registerPrefix } from './prefix.js'

const TIMEOUT_SECONDS = 10
const HOOK_TOOL = 'mcp__plugin_capsule_capsule__hook'
const OWN_TOOLS = ['mcp__plugin_capsule_capsule__capsule', 'mcp__plugin_capsule_capsule__capsule_read']
const calls = new Map()
const modules = {}
const offered = new Map()
let reported

// The host compacts before its next request once a threshold is passed, so a fold lowers that. All loops share it.
const SETTLING_MS = 5000
const loops = new Map() // The counters of each agent, and of the main conversation under `undefined`.
const due = new Set()
const sentSince = new Set() // The loops that have sent a request since the threshold was put back.
let counted // The session that the counters are of.
let usersThreshold
let summaryAt // The size of context at which the host compacts of its own accord.
let settledAt = 0
let replacesSummary = false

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

// The host writes its log, from which the server prices requests, a moment after a turn ends.
const LOG_DELAY_MS = 1000
let status
let statusTimer

function showStatusIn($, delay) {
  statusTimer?.cancel()
  statusTimer = $.clock.after(delay, () => showStatus($).catch(() => {}))
}

async function showStatus($) {
  const expires = (await $.session.usage()).promptCache?.expiresAt
  const fields = { hook_event_name: 'ModuleStatus', cache_expires: expires && expires / 1000 }
  status = (await ask($, fields).catch(() => ({}))).text
  $.ui.invalidate('ui.render')
  if (status && expires > Date.now()) showStatusIn($, expires - Date.now() + LOG_DELAY_MS)
}

async function command($, event) {
  // Unlike a prompt, a command does not wait for the server to start.
  const deadline = Date.now() + TIMEOUT_SECONDS * 1000
  let text
  while (text === undefined && Date.now() < deadline) {
    const answer = ask($, { hook_event_name: 'ModuleCommand', words: event.args })
    text = await answer.then((reply) => reply.text ?? null, () => $.clock.sleep(250).then(() => {}))
  }
  if ((await $.session.surfaces()).length) showStatusIn($, 0)
  return { text: text ?? 'Capsule did not answer. Run `capsule doctor` in a terminal.', isTextDisplayOnly: true }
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

// After a resume or a fold the host no longer knows that a file was read. If the file is unchanged, read it again unseen.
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
  const usage = usageOf(event.agentId)
  const { text, ...moment } = await ask($, { hook_event_name: 'ModuleResult', agent_id: event.agentId, usage, ...fields })
  await prepareFold($, event.agentId, moment).catch(() => {})
  return text === undefined ? block : { ...block, content: text }
}

function loopOf(agentId) {
  if (!loops.has(agentId)) loops.set(agentId, {})
  return loops.get(agentId)
}

function usageOf(agentId) {
  const { time, ...usage } = loopOf(agentId)
  return { ...usage, idle_seconds: time ? (Date.now() - time) / 1000 : undefined }
}

function count(agentId, usage) {
  const loop = loopOf(agentId)
  loop.context = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
  loop.first_context ??= loop.context
  if (usage.cache_creation_input_tokens) loop.long_cache = usage.ephemeral_1h_input_tokens > 0
  if (loop.requests !== undefined) loop.requests += 1
  Object.assign(loop, { model: usage.model, time: Date.now(), turn_start: false, folded: false })
}

async function prepareFold($, agentId, moment) {
  replacesSummary = Boolean(moment.replaces_summary)
  if (!moment.fold) return
  if (!due.size) summaryAt = await summaryThreshold($).catch(() => undefined)
  // The host is about to compact anyway, and its summary must stay possible if no fold is.
  if (loopOf(agentId).context >= summaryAt) return
  usersThreshold ??= Promise.all([
    $.env.get('CLAUDE_AUTOCOMPACT_PCT_OVERRIDE'),
    $.env.get('CLAUDE_CODE_AUTO_COMPACT_WINDOW'),
  ])
  const [, window] = await usersThreshold
  due.add(agentId)
  await setThreshold($, '0.01', window ?? '1000000')
}

async function summaryThreshold($) {
  return (await $.session.usage({ breakdown: 'summary' })).context.breakdown?.autoCompactThreshold
}

async function setThreshold($, percent, window) {
  await $.env.set('CLAUDE_AUTOCOMPACT_PCT_OVERRIDE', percent)
  await $.env.set('CLAUDE_CODE_AUTO_COMPACT_WINDOW', window)
}

// Says whether a fold of this loop had been prepared.
async function withdrawFold($, agentId) {
  if (!due.delete(agentId)) return false
  settledAt = Date.now() + SETTLING_MS
  sentSince.clear()
  const [percent, window] = await usersThreshold
  if (!due.size) await setThreshold($, percent, window)
  sentSince.clear()
  return true
}

async function beforeTurn($) {
  const session = await $.session.id()
  const isNew = session !== counted
  if (isNew) loops.clear()
  counted = session
  loopOf(undefined).turn_start = true
  const isResumed = isNew && (await $.session.messages({ last: 1 })).length > 0
  // A resumed conversation is the likeliest to be cold, and its first prompt can come before the server is up.
  const end = Date.now() + (isResumed ? TIMEOUT_SECONDS * 500 : 0)
  while (await report($).then(() => false, () => Date.now() < end)) {
    await new Promise((resolve) => $.clock.after(100, resolve))
  }
  await prepareFold($, undefined, await ask($, { hook_event_name: 'ModulePrompt', usage: usageOf(undefined) }))
}

function reportFailure($, agentId, cause) {
  return ask($, { hook_event_name: 'ModuleFoldFailed', agent_id: agentId, cause }).catch(() => {})
}

// Leaves out what the server does not read: the tools' own records, and the bytes of images.
function withoutBulk(messages) {
  const block = ({ type, id, tool_use_id, text, content }) => {
    return { type, id, tool_use_id, text, content: Array.isArray(content) ? content.map(block) : content }
  }
  return messages.map(({ role, text, toolUses, toolResults, content }) => ({
    role,
    text,
    toolUses: toolUses?.map(({ tool_use_id, tool, input }) => ({ tool_use_id, tool, input })),
    toolResults: toolResults?.map(({ tool_use_id, text, isError }) => ({ tool_use_id, text, isError })),
    content: block({ content }).content,
  }))
}

async function fold($, event, compaction_due) {
  await report($)
  const sent = withoutBulk(await $.session.messages({ as: 'api', agentId: event.agentId }))
  const fields = { rows: withoutBulk(event.messages), sent, usage: usageOf(event.agentId), compaction_due }
  const { rows, notice } = await ask($, { hook_event_name: 'ModuleFold', agent_id: event.agentId, ...fields })
  if (!rows) return undefined
  Object.assign(loopOf(event.agentId), { requests: 0, folded: true })
  $.ui.log(notice)
  return { messages: rows.map((row) => (typeof row === 'number' ? event.messages[row] : row)) }
}

async function compact($, event, next) {
  if (event.instructions || event.trigger === 'plugin') return next(event)
  if (event.trigger === 'precompute') return replacesSummary ? { skip: 'Capsule will fold instead' } : next(event)
  const isOurs = (await withdrawFold($, event.agentId)) && event.trigger === 'auto'
  // Another loop has tripped over the lowered threshold, and must not reach the summariser.
  const mayHaveTripped = due.size || (Date.now() < settledAt && !sentSince.has(event.agentId))
  if (!isOurs && event.trigger === 'auto' && mayHaveTripped) return { skip: 'not due' }
  const folded = await fold($, event, !isOurs).catch(() => undefined)
  if (folded) return folded
  loopOf(event.agentId).requests = 0
  return isOurs ? { skip: 'Capsule left the history as it was' } : next(event)
}

// An edit is drawn for the person as the host draws its own. What the model is sent does not change.
const diffs = new Map()

async function diffOf($, event, key, fields) {
  if (!diffs.has(key)) diffs.set(key, (await ask($, { hook_event_name: 'ModuleEdit', ...fields })).files ?? [])
  const { Text, Code } = $.ui.resolve(event)
  return diffs.get(key).flatMap(({ path, hunks, note }) => [
    Text({ bold: true, children: note ? `${path} (${note})` : path }),
    ...(hunks ? [Code({ source: hunks, path, format: 'diff' })] : []),
  ])
}

async function drawAsk($, event, next) {
  const { tool, tool_use_id, input } = event.props
  const diff = tool === OWN_TOOLS[0] ? await diffOf($, event, tool_use_id, { tool_input: input }).catch(() => []) : []
  if (!diff.length) return next(event)
  const { Box } = $.ui.resolve(event)
  return Box({ flexDirection: 'column', children: [...diff, await next(event)] })
}

// A row is one call, or a folded group of them. An unfolded group has a row for each.
async function drawRow($, event, next) {
  const { calls, isExpanded } = event.props
  const diff = []
  for (const { tool, output: blocks } of calls ? (isExpanded ? [] : calls) : [event.props]) {
    if (tool !== OWN_TOOLS[0]) continue
    const output = Array.isArray(blocks) ? blocks.map((block) => block?.text).join('\n') : String(blocks)
    if (output.includes(' tx_')) diff.push(...(await diffOf($, event, output, { output }).catch(() => [])))
  }
  if (!diff.length) return next(event)
  const { Box } = $.ui.resolve(event)
  const indented = Box({ flexDirection: 'column', paddingLeft: 2, children: diff })
  return Box({ flexDirection: 'column', children: [await next(event), indented] })
}

export function register(on) {
  on('prompt.submit', async ($, event, next) => {
    if (!event.turnId) await beforeTurn($).catch(() => {})
    return next(event)
  })
  on('turn.step', async function* ($, event, next) {
    if (await withdrawFold($, event.agentId)) await reportFailure($, event.agentId, 'ignored')
    sentSince.add(event.agentId)
    const reply = yield* next(event)
    if (reply.usage) count(event.agentId, reply.usage)
    return reply
  })
  on('turn.complete', async ($, event, next) => {
    await withdrawFold($, event.agentId)
    if (event.reason === 'error' && loopOf(event.agentId).folded) await reportFailure($, event.agentId, 'refused')
    return next(event)
  })
  // A hook that throws would start a paid summary.
  on('session.compact', compact).catch(() => ({ skip: 'Capsule left the history as it was' }))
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
  on('session.start', async ($, event, next) => {
    const description = 'Show what Capsule has saved here and its latest views, or switch it off'
    await $.command.register({ name: 'capsule', description, argumentHint: '[off|on]' }).catch(() => {})
    return next(event)
  })
  on('command.run', { command: 'capsule' }, command)
  on('session.measure', async ($, event, next) => {
    if ((await $.session.surfaces()).length) showStatusIn($, LOG_DELAY_MS)
    return next(event)
  })
  on('ui.render', { component: 'StatusLine' }, ($, event, next) => {
    const text = [event.props.text?.trimEnd(), status].filter(Boolean).join('\n')
    return next(status ? { ...event, props: { ...event.props, text } } : event)
  })
  on('ui.render', { component: 'Ask' }, drawAsk)
  on('ui.render', { component: 'ToolUse' }, drawRow)
  on('ui.render', { component: 'ToolGroup' }, drawRow)
  registerPrefix(on)
}
