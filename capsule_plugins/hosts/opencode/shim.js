// Capsule's plugin in OpenCode. The host takes every export for a plugin, so there is only one.

import { randomBytes } from 'node:crypto'
import { delimiter } from 'node:path'
import { fileURLToPath } from 'node:url'

const pathOf = (plugin) => (plugin.startsWith('file://') ? fileURLToPath(plugin) : plugin)

// An error in a hook would fail the host's call.
const failingOpen = (hook) => (input, output) => hook(input, output).catch(() => {})

// Gives the messages as a fold leaves them: the record as a call's result, and no thinking from before it.
function folded(messages, { dropped, newest, record, call }) {
  const gone = new Set(dropped)
  const last = messages.findLast(({ info }) => gone.has(info.id))
  const at = messages.findIndex(({ info }) => info.id === newest)
  const state = { status: 'completed', input: call, output: record, title: '', metadata: {}, time: { start: 0, end: 0 } }
  const part = { id: call.payload.capsule_id, callID: call.payload.capsule_id, type: 'tool', tool: 'capsule_capsule_read', state }
  return messages.flatMap((message, index) => {
    if (message === last) return { info: { ...last.info, error: undefined }, parts: [part], record, stands_for: dropped }
    if (gone.has(message.info.id)) return []
    return at >= 0 && index > at ? message : { ...message, parts: message.parts.filter((each) => each.type !== 'reasoning') }
  })
}

function countersOf(messages) {
  const info = messages.findLast((each) => each.info.role === 'assistant')?.info
  const { input = 0, output = 0, cache } = info?.tokens ?? {}
  const tokens = info?.summary ? 0 : input + output + (cache?.read ?? 0) + (cache?.write ?? 0)
  const last = { tokens, model: info?.modelID, time_ms: info?.time.created, refused: info?.error?.data?.statusCode === 400 }
  return { last, turn_start: messages.at(-1).info.role === 'user' }
}

export const Capsule = async ({ client, directory }) => {
  const bridge = new Bridge()
  const sessions = new Map()
  const facts = { cwd: directory }

  async function open(id) {
    const { data } = await client.session.get({ path: { id } })
    const where = { ...facts, session_id: data.parentID ?? id, agent_id: data.parentID && id }
    if (!data.parentID) await bridge.ask(where, 'SessionStart', { source: data.tokens?.input ? 'resume' : 'startup' })
    return { where, fold: data.metadata?.capsule?.format === 1 ? data.metadata.capsule : undefined }
  }

  // OpenCode stores no change to a request, so the fold goes with the session, and is repeated in each one.
  async function refold(id, state, messages) {
    const { fold, undo, notice } = await bridge.fold(state.where, state, countersOf(messages), () => messages)
    if (!fold && !undo) return
    state.fold = fold
    const { data } = await client.session.get({ path: { id } })
    await client.session.update({ path: { id }, body: { metadata: { ...data.metadata, capsule: fold } } })
    if (notice) await client.tui.showToast({ body: { message: notice, variant: 'info' } })
  }

  function session(id) {
    if (!sessions.has(id)) sessions.set(id, open(id).catch((error) => (sessions.delete(id), Promise.reject(error))))
    return sessions.get(id)
  }

  const ask = async (id, event, fields) => bridge.ask((await session(id)).where, event, fields)
  const callOf = (input, args) => ({ tool_name: input.tool, tool_use_id: input.callID, tool_input: args })
  // In code mode a script makes calls, and gets their results.
  const isFromScript = (input) => /\/\d+$/.test(input.callID ?? '')

  return {
    config: failingOpen(async (config) => {
      facts.plugins = (config.plugin ?? []).map((each) => pathOf(Array.isArray(each) ? each[0] : each))
      facts.own_plugin = facts.plugins.find((each) => /[\\/]opencode[\\/]plugins[\\/]capsule\.js$/.test(each))
      facts.tool_output = config.tool_output
      const { permission } = await bridge.ask(facts, 'Config', { permission: config.permission })
      if (!permission) return
      const server = { type: 'local', command: [...CAPSULE.argv, 'mcp'], environment: CAPSULE.serverEnv }
      Object.assign(config, { permission, mcp: { capsule: server, ...config.mcp } })
    }),
    'shell.env': failingOpen(async ({ sessionID }, { env }) => {
      if (!sessionID) return
      env.PATH = CAPSULE.bin + delimiter + (env.PATH ?? process.env.PATH)
      env.CAPSULE_OPENCODE_SESSION = sessionID
      env.CAPSULE_OPENCODE_SESSION = (await session(sessionID)).where.session_id
    }),
    'chat.message': failingOpen(async ({ sessionID }, { message, parts }) => {
      const typed = parts.filter((part) => part.type === 'text' && !part.synthetic)
      await ask(sessionID, 'UserPromptSubmit', { prompt: typed.map((part) => part.text).join('\n') })
      const text = bridge.context((await session(sessionID)).where)
      // Parts are ordered by their ids.
      const id = `${parts.at(-1).id}${randomBytes(2).toString('hex')}`
      if (text) parts.push({ id, sessionID, messageID: message.id, type: 'text', text, synthetic: true })
    }),
    'chat.params': failingOpen(async ({ sessionID, agent, model }) => {
      if (!['title', 'summary', 'compaction'].includes(agent)) (await session(sessionID)).where.window = model.limit?.input || model.limit?.context
    }),
    'tool.execute.before': async (input, { args }) => {
      if (isFromScript(input)) return
      const answer = await ask(input.sessionID, 'PreToolUse', callOf(input, args)).catch(() => ({}))
      if (answer.permissionDecisionReason) throw new Error(answer.permissionDecisionReason)
    },
    'tool.execute.after': failingOpen(async (input, result) => {
      if (isFromScript(input)) return
      const { exit, truncated, outputPath } = result.metadata ?? {}
      const { content, output } = result
      const fields = content ? { content, is_error: result.isError } : { output, metadata: { exit, truncated, outputPath } }
      const { text } = await ask(input.sessionID, 'PostToolUse', { ...callOf(input, input.args), ...fields })
      const note = bridge.context((await session(input.sessionID)).where)
      if (!text && !note) return
      if (content) result.content = [...(text ? [{ type: 'text', text }] : content), ...(note ? [{ type: 'text', text: note }] : [])]
      else result.output = joined(text ?? output, note)
    }),
    'experimental.text.complete': failingOpen(async ({ sessionID }, { text }) => {
      ;(await session(sessionID)).said = text
    }),
    'experimental.session.compacting': failingOpen(async ({ sessionID }) => {
      ;(await session(sessionID)).isCompacting = true
      await ask(sessionID, 'PreCompact')
    }),
    'experimental.chat.messages.transform': failingOpen(async (_, { messages }) => {
      const id = messages[0].info.sessionID
      const state = await session(id)
      const { isCompacting } = state
      state.isCompacting = false
      // An undo that goes back before a fold ends it. A summary's input lacks the newest messages anyway.
      const holds = () => state.fold && (isCompacting || messages.some(({ info }) => info.id === state.fold.newest))
      const current = () => (holds() ? folded(messages, state.fold) : messages)
      if (!isCompacting) await refold(id, state, current()).catch(() => {})
      if ('requests' in state) state.requests += 1
      messages.splice(0, messages.length, ...current())
      const kept = messages.flatMap((message) => message.parts).filter((part) => !part.state?.time?.compacted)
      bridge.follow(state.where, kept.filter((part) => !part.synthetic).map((part) => part.id))
    }),
    event: failingOpen(async ({ event: { type, properties } }) => {
      if (!sessions.has(properties?.sessionID)) return
      const { where, said } = await session(properties.sessionID)
      if (type === 'session.compacted') await bridge.ask(where, 'SessionStart', { source: 'compact' })
      if (type === 'session.idle') await bridge.ask(where, 'Stop', { last_assistant_message: said })
    }),
    dispose: async () => bridge.close(),
  }
}
