// Defers the tools, and leaves only the names of the skills, that `capsule install claude --defer` found unused.
// The host keeps these answers for a whole conversation, so its cache stays whole.

const DEFERRED = { tools: [], skills: [] }

function byName(entry) {
  const name = /^- (\S+): /.exec(entry)?.[1]
  // Text after an empty line is the host's, and no part of the last description.
  return DEFERRED.skills.includes(name) ? entry.replace(/: [^]*?(?=\n\n|$)/, '') : entry
}

export function registerPrefix(on) {
  on('tool.describe', async ($, event, next) => {
    const tool = await next(event)
    return DEFERRED.tools.includes(event.tool) ? { ...tool, isDeferred: true } : tool
  })
  on('prompt.attachment', { type: 'skill_listing' }, async ($, event, next) => {
    const listing = await next(event)
    // A subagent gets no prompt from which a skill could be routed.
    if (event.agentId || !listing.text || !DEFERRED.skills.length) return listing
    return { text: listing.text.split(/\n(?=- )/).map(byName).join('\n') }
  })
}
