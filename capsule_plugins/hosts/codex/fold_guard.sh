# Capsule's guard. Codex must not start with its compaction emptying the history unless Capsule can restore that.
# It takes the command that answers Capsule's hooks. Without one, or if that fails, it switches the feature off.
config=${CODEX_HOME:-$HOME/.codex}/config.toml
case $([ $# -gt 0 ] && echo '{"hook_event_name":"FoldGuard"}' | "$@") in
*'"ready": true'*) ;;
*)
  rest=$(awk '
    /^[ \t]*\[/ { table = $0; gsub(/[][ \t\r]|#.*/, "", table) }
    table == "features.token_budget" || table == "mcp_servers.capsule_fold" { next }
    table == "" && /^(\357\273\277)?[ \t]*model_auto_compact_token_limit[ \t]*=/ { next }
    { print }' "$config") && printf '%s\n' "$rest" >"$config"
  echo "Capsule could not have restored the history, so it has switched folding off. Start Codex again." >&2
  exit 1
  ;;
esac
# The least that an MCP server has to say.
while IFS= read -r line; do
  id=$(printf '%s\n' "$line" | sed -n 's/^{\("jsonrpc":"2.0",\)\{0,1\}"id":\([^,]*\),.*/\2/p')
  case $line in
  *'"method":"initialize"'*)
    answer='"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"guard","version":"1"}}'
    ;;
  *'"method":"tools/list"'*) answer='"result":{"tools":[]}' ;;
  *) answer='"error":{"code":-32601,"message":"Method not found"}' ;;
  esac
  [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$answer"
done
