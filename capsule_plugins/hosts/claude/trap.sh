# No hook can replace the output of a failing command. But the shell writes to a file, which this trap hands to Capsule.
_capsule_exit() {
  [ "$1" != 0 ] && [ -z "$(jobs -p)" ] || return 0
  # Ask for the size without opening the file: on macOS that would only copy a descriptor that cannot be read.
  [ -z "$(command -p find -H "/dev/fd/$_capsule_fd" -size -@MIN_BYTES@c)" ] || return 0
  printf %s "${BASH_EXECUTION_STRING-}${ZSH_EXECUTION_STRING-}" |
    CAPSULE_STATE=@STATE@ @PYTHON@ -E -P -m capsule_plugins.hosts.claude.trap "$1" >&$_capsule_fd
}
# A command can redirect the shell's own output with `exec`, so the trap keeps a copy of the host's descriptor.
if [ -n "${ZSH_VERSION-}" ]; then
  eval 'exec {_capsule_fd}>&1'
  trap '{ _capsule_exit $? || :; } 2>/dev/null' EXIT
elif [ -n "${BASH_VERSION-}" ] && [ -z "$(trap -p EXIT)" ]; then
  _capsule_fd=217
  eval 'exec 217>&1'
  trap '{ _capsule_exit $? || :; } 2>/dev/null' EXIT
fi
