# Written by `capsule install codex`. Every bash and zsh that Codex starts reads this file first.
# In code mode no hook can replace a command's output, so the shell itself pipes it through Capsule.

_capsule_has_bytes() {
  local LC_ALL=C
  [ "${#1}" = "$2" ]
}

# A login bash has read the profile by now. The inner one is handed what that defined, so that it does not run twice.
_capsule_login_bash() {
  {
    { shopt -p; alias; declare -f; } | _CAPSULE_WRAPPED=login "$BASH" --noprofile "$@" 2>&1 9<&0 <&4 4<&-
    return "${PIPESTATUS[1]}"
  } 4<&0 2>/dev/null
}

# Runs the command and exits. It returns instead, with nothing run, if the command is to be left alone.
_capsule_wrap() {
  local shell="$1" flags="$2" command="$3" state="${CAPSULE_STATE-}" bytes hold min held
  [ -n "$state" ] || state=@STATE@
  [ -n "${CODEX_TOOL_CALL_ID-}" ] && [ -x @PYTHON@ ] && [ ! -t 0 ] && [ ! -t 1 ] || return 0
  read -r bytes hold min held <"$state/hosts/tickets/$CODEX_TOOL_CALL_ID" || return 0
  [ -n "$held" ] && [ -w "$held.out" ] && [ ! -s "$held.status" ] || return 0
  # Where the model's shell is neither bash nor zsh, the first to read this file is one inside it, maybe in a pipe.
  _capsule_has_bytes "$command" "$bytes" || return 0
  {
    set -o pipefail
    # The command may signal its whole group at once, so the relay has to ignore that from its first moment.
    # Without the option, zsh gives a subshell the default again.
    [ -z "${ZSH_VERSION-}" ] || setopt posix_traps
    trap '' HUP INT QUIT TERM USR1 USR2
    (
      trap : HUP INT QUIT TERM USR1 USR2
      _CAPSULE_WRAPPED=1 "$shell" "$flags" "$command" 2>&1 5>&- 6<&- 7>&- 8<&-
      code=$?
      # The status is there before the pipe closes. Once its line has ended, only a child can still hold the pipe.
      printf %s "$code" >&7
      exec >/dev/null
      echo >&7
      exit "$code"
    ) | (
      # The relay writes what it holds back to descriptor 5. If it dies, cat sends that and the rest.
      CAPSULE_STATE="$state" TMPDIR="${held%/*}" @PYTHON@ -I -S @RELAY@ "$held" "$hold" "$min" "$command" || {
        rm -f "$held.out"
        cat <&6
        cat
      }
      exit 0
    )
    exit
  } 5>>"$held.out" 6<"$held.out" 7>>"$held.status" 8<"$held.status"
}

_capsule_command="${BASH_EXECUTION_STRING-}${ZSH_EXECUTION_STRING-}"
case "$_capsule_command" in
  __CODEX_SNAPSHOT_*)
    # This shell only restores the user's environment, and then becomes the one that runs the command.
    _capsule_again=1
    ;;
  *)
    if [ -n "$_capsule_command" ] && [ -z "${_CAPSULE_WRAPPED-}" ]; then
      if [ -n "${ZSH_VERSION-}" ]; then
        [[ -o login ]] && _capsule_flags=-lc || _capsule_flags=-c
        _capsule_wrap "$ZSH_ARGZERO" "$_capsule_flags" "$_capsule_command" 2>/dev/null
      elif shopt -q login_shell; then
        _capsule_wrap _capsule_login_bash -lc "$_capsule_command" 2>/dev/null
      else
        _capsule_wrap "$BASH" -c "$_capsule_command" 2>/dev/null
      fi
    elif [ "${_CAPSULE_WRAPPED-}" = login ]; then
      eval "$(command -p cat <&9)" 2>/dev/null
      exec 9<&-
    fi
    # From here on the shell is the user's, and shells inside it never read this file.
    export PATH=@OWN@/bin:"$PATH"
    unset _CAPSULE_REPLACED_BASH_ENV _CAPSULE_REPLACED_ZDOTDIR
    if [ -n @USER_BASH_ENV@ ]; then export BASH_ENV=@USER_BASH_ENV@; else unset BASH_ENV; fi
    if [ -n @USER_ZDOTDIR@ ]; then export ZDOTDIR=@USER_ZDOTDIR@; else unset ZDOTDIR; fi
    ;;
esac
unset -f _capsule_wrap _capsule_login_bash _capsule_has_bytes
unset _capsule_command _capsule_flags _CAPSULE_WRAPPED

# The file that this one stands in for. Bash expands variables and a tilde in its name.
if [ -n "${ZSH_VERSION-}" ]; then
  _capsule_chained=@USER_ZDOTDIR@
  _capsule_chained="${_capsule_chained:-$HOME}/.zshenv"
else
  _capsule_chained=@USER_BASH_ENV@
  case "$_capsule_chained" in *[\$\`]*) eval "_capsule_chained=\"$_capsule_chained\"" ;; esac
  case "$_capsule_chained" in '~/'*) _capsule_chained="$HOME${_capsule_chained#?}" ;; esac
fi
if [ -r "$_capsule_chained" ]; then . "$_capsule_chained"; fi
if [ -n "${_capsule_again-}" ]; then export BASH_ENV=@OWN_BASH_ENV@ ZDOTDIR=@OWN@; fi
unset _capsule_chained _capsule_again
