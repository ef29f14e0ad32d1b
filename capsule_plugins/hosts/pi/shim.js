// Capsule's extension in pi. It takes each result as a finished message, after every other extension's `tool_result`.

import { delimiter } from 'node:path'
import * as host from '@earendil-works/pi-coding-agent'

// pi tells no extension about the others, and Capsule must not store what one of them masks. Its runner knows them.
const runners = (globalThis[Symbol.for('capsule.runners')] ??= watchRunners())

function watchRunners() {
  const seen = {}
  const prototype = host.ExtensionRunner?.prototype ?? {}
  const create = prototype.createContext
  if (!create) return seen
  prototype.createContext = function (...rest) {
    seen.latest = this
    return create.apply(this, rest)
  }
  return seen
}

function otherExtensions(isOwn) {
  const all = runners.latest?.extensions
  const own = Array.isArray(all) ? all.findIndex(isOwn) : -1
  if (own < 0) return undefined
  all.push(...all.splice(own, 1)) // Handlers run in this order, and Capsule's have to come last.
  const others = all.slice(0, -1).filter((each) => !each.path.startsWith('builtin:'))
  return Object.fromEntries(others.map((each) => [each.path, [...each.handlers.keys()]]))
}

const textOf = (content) => (typeof content === 'string' ? content : content.map((block) => block.text ?? '').join(''))

export default function (pi) {
  const bridge = new Bridge()
  const inputs = new Map()
  const folding = {}
  const where = (ctx) => ({
    session_id: ctx.sessionManager.getSessionId(),
    transcript_path: ctx.sessionManager.getSessionFile(),
    cwd: ctx.cwd,
    window: ctx.model?.contextWindow,
    extensions: otherExtensions((each) => each.handlers.has('capsule')),
  })
  const ask = (ctx, event, fields) => bridge.ask(where(ctx), event, fields)
  const call = ({ toolName, toolCallId }) => ({ tool_name: toolName, tool_use_id: toolCallId, tool_input: inputs.get(toolCallId) })

  // pi builds each request from its session, so a fold is a set of edits there, and outlasts Capsule.
  async function fold(ctx, counters) {
    const session = ctx.sessionManager
    const { entries } = session.buildSessionProjection()
    const messages = entries.flatMap(({ sourceEntry: { id, message }, messages }) =>
      messages.map((each) => ({ ...each, id, details: undefined, edited: each.content !== message?.content })),
    )
    const last = messages.findLast((each) => each.role === 'assistant')
    if (!last || !session.appendContextEdit) return false
    const { input, output, cacheRead, cacheWrite } = last.usage
    const refused = /^400\b/.test(last.errorMessage ?? '')
    counters.last = { tokens: input + output + cacheRead + cacheWrite, model: last.model, time_ms: last.timestamp, refused }
    counters.long_cache = process.env.PI_CACHE_RETENTION === 'long'
    const answer = await bridge.fold(where(ctx), folding, counters, () => messages.filter((each) => each.role !== 'system'))
    const edits = Object.entries(answer.fold ?? (answer.undo ? folding.undo : {}))
    for (const [id, content] of edits) session.appendContextEdit(id, content && { content })
    if (!answer.fold) return false
    folding.undo = Object.fromEntries(messages.filter((each) => each.id in answer.fold).map((each) => [each.id, each.content]))
    ctx.ui.notify(answer.notice, 'info')
    return true
  }

  if (!process.env.PATH?.split(delimiter).includes(CAPSULE.bin)) process.env.PATH = CAPSULE.bin + delimiter + process.env.PATH
  const [command, ...args] = [...CAPSULE.argv, 'mcp']
  pi.registerMcpServer('capsule', { command, args, env: CAPSULE.serverEnv, exposure: 'direct' })

  async function showStatus(ctx) {
    if (ctx.hasUI) ctx.ui.setStatus('capsule', (await ask(ctx, 'Status')).text || undefined)
  }

  pi.registerCommand('capsule', {
    description: "Capsule's saving and latest views; off or on switches it",
    handler: async (words, ctx) => {
      const { text } = await ask(ctx, 'Command', { words })
      ctx.ui.notify(text ?? 'Capsule did not answer. Run `capsule doctor`.', text ? 'info' : 'warning')
      await showStatus(ctx)
    },
  })

  pi.on('capsule', () => {}) // Never sent: it marks this extension among the runner's.
  pi.on('session_start', async (event, ctx) => {
    await ask(ctx, 'SessionStart', { source: { new: 'clear', reload: 'resume' }[event.reason] ?? event.reason })
  })
  pi.on('agent_settled', (_, ctx) => void showStatus(ctx).catch(() => {}))
  pi.on('session_shutdown', () => bridge.close())
  pi.on('turn_start', async (event, ctx) => {
    await fold(ctx, { turn_start: event.turnIndex === 0 }).catch(() => {})
    if ('requests' in folding) folding.requests += 1
  })
  pi.on('session_before_compact', async (event, ctx) => {
    if (event.reason === 'threshold' && (await fold(ctx, { compacting: true }).catch(() => false))) return { cancel: true }
    await ask(ctx, 'PreCompact')
  })
  pi.on('session_compact', async (_, ctx) => {
    await ask(ctx, 'SessionStart', { source: 'compact' })
  })
  pi.on('before_agent_start', async (event, ctx) => {
    if (event.prompt) await ask(ctx, 'UserPromptSubmit', { prompt: event.prompt })
    const content = bridge.context(where(ctx))
    return content ? { message: { customType: 'capsule', content, display: false } } : undefined
  })
  pi.on('context', (event, ctx) => {
    const key = (message) => `${message.toolCallId ?? message.timestamp} ${textOf(message.content ?? '').length}`
    bridge.follow(where(ctx), event.messages.map(key))
  })
  pi.on('tool_call', async (event, ctx) => {
    if (event.parentToolCallId) return // A script made it, and gets its result.
    inputs.set(event.toolCallId, event.input)
    const reason = (await ask(ctx, 'PreToolUse', call(event))).permissionDecisionReason
    if (reason) inputs.delete(event.toolCallId)
    return reason ? { block: true, reason } : undefined
  })
  pi.on('message_end', async ({ message }, ctx) => {
    if (message.role === 'assistant' && message.stopReason === 'stop') {
      await ask(ctx, 'Stop', { last_assistant_message: textOf(message.content) })
    }
    if (message.role !== 'toolResult' || !inputs.has(message.toolCallId)) return
    const result = { content: message.content, is_error: message.isError, saved: message.details?.fullOutputPath }
    const { text } = await ask(ctx, 'PostToolUse', { ...call(message), ...result })
    inputs.delete(message.toolCallId)
    const note = bridge.context(where(ctx))
    const content = [...(text ? [{ type: 'text', text }] : message.content), ...(note ? [{ type: 'text', text: note }] : [])]
    return text || note ? { message: { ...message, content } } : undefined
  })
}
