"""The rule for the messages of compilers and linters."""
