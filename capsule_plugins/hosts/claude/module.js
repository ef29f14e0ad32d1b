// Hands Capsule the text of a Read, or of a failed command, just before the model gets it.
// Whatever goes wrong here, the host keeps its own text.

const TIMEOUT_SECONDS = 10
const inputs = new Map()
let announced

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

async function remember($, call, input) {
  const session = await $.session.id()
  if (announced !== session) await ask($, { hook_event_name: 'ModuleLoaded' })
  announced = session
  inputs.set(call.tool_use_id, input)
}

function takeInput(id) {
  const input = inputs.get(id)
  return inputs.delete(id) && input
}

async function shortened($, event, block) {
  const input = takeInput(block.tool_use_id)
  const tool = event.origin.tool
  if (!input || typeof block.content !== 'string' || Boolean(block.is_error) !== (tool === 'Bash')) return block
  const call = { tool_name: tool, tool_input: input, tool_use_id: block.tool_use_id, agent_id: event.agentId }
  const { text } = await ask($, { hook_event_name: 'ModuleResult', ...call, text: block.content })
  return text === undefined ? block : { ...block, content: text }
}

export function register(on) {
  on('tool.call', { tool: 'Read' }, async ($, call, next) => {
    await remember($, call, { file_path: call.file_path }).catch(() => {})
    return next(call)
  })
  on('tool.call', { tool: 'Bash' }, async ($, call, next) => {
    await remember($, call, { command: call.command }).catch(() => {})
    return next(call)
  })
  on('session.append', { door: 'tool-result' }, async ($, event, next) => {
    const content = []
    for (const block of event.message.content) content.push(await shortened($, event, block).catch(() => block))
    return next({ ...event, message: { ...event.message, content } })
  })
}
