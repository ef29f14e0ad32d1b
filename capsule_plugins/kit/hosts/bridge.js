// Hands a host's events to one running `capsule hook HOST --lines`, which makes all decisions.
// Whatever goes wrong, the answer is `{}`, and the host keeps its own text.

import { spawn } from 'node:child_process'

class Bridge {
  #child
  #waiting = []
  // Readers of whose context Capsule has missed nothing. For any other it first forgets what was shown.
  #followed = new Set()
  #keys = new Map()
  #context = new Map()

  async ask(where, event, fields = {}) {
    const reader = readerOf(where)
    const timing = { deadline_ms: Date.now() + CAPSULE.timeout * 900, forget: !this.#followed.has(reader) }
    this.#followed.add(reader)
    const reply = await this.#send({ ...where, ...fields, ...timing, hook_event_name: event }).catch(() => ({}))
    const answer = reply.hookSpecificOutput ?? reply
    if (answer.additionalContext) this.#context.set(reader, [...(this.#context.get(reader) ?? []), answer.additionalContext])
    return answer
  }

  // Gives, once, what Capsule has to tell the model.
  context(where) {
    const text = (this.#context.get(readerOf(where)) ?? []).join('\n')
    this.#context.delete(readerOf(where))
    return text
  }

  // Takes a key for each part of a request. If one of the last request's is gone, the host has dropped history.
  follow(where, keys) {
    const now = new Set(keys)
    if (this.#keys.get(readerOf(where))?.some((key) => !now.has(key))) this.#followed.delete(readerOf(where))
    this.#keys.set(readerOf(where), keys)
  }

  // Asks before a request whether to fold, and then gives the fold. `state.requests` counts those since the last one.
  async fold(where, state, counters, messages) {
    const fields = { ...counters, requests: state.requests }
    const { due, undo } = await this.ask(where, 'BeforeRequest', fields)
    const answer = due ? await this.ask(where, 'Fold', { ...fields, messages: messages() }) : { undo }
    if (answer.fold) {
      state.requests = 0
      this.#keys.delete(readerOf(where)) // Capsule knows what this drops.
    }
    return answer
  }

  close() {
    this.#child?.stdin.end()
    this.#child = undefined
  }

  #send(message) {
    return new Promise((resolve) => {
      const line = JSON.stringify(message) + '\n'
      const child = (this.#child ??= this.#start())
      const timer = setTimeout(() => this.#drop(child), CAPSULE.timeout * 1000)
      this.#waiting.push((reply) => (clearTimeout(timer), resolve(reply)))
      child.stdin?.write(line)
    })
  }

  #start() {
    const [program, ...words] = [...CAPSULE.argv, 'hook', CAPSULE.host, '--lines']
    const child = spawn(program, words, { stdio: ['pipe', 'pipe', 'ignore'], windowsHide: true })
    let rest = ''
    child.stdout?.on('data', (data) => {
      const lines = (rest + data).split('\n')
      rest = lines.pop()
      try {
        if (child === this.#child) for (const reply of lines.map((line) => JSON.parse(line))) this.#waiting.shift()(reply)
      } catch {
        this.#drop(child)
      }
    })
    for (const source of [child, child.stdin]) source?.on('error', () => this.#drop(child))
    child.on('close', () => this.#drop(child))
    for (const handle of [child, child.stdin, child.stdout]) handle?.unref?.()
    return child
  }

  #drop(child) {
    if (child !== this.#child) return
    this.#child = undefined
    this.#followed.clear()
    child.kill('SIGKILL')
    for (const give of this.#waiting.splice(0)) give({})
  }
}

const readerOf = (where) => `${where.session_id} ${where.agent_id ?? ''}`
const joined = (...texts) => texts.filter(Boolean).join('\n\n')
