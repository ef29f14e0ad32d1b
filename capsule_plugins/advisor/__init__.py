"""The controls on a conversation: the task contract, pressure, polling, and the ledger across compaction."""
