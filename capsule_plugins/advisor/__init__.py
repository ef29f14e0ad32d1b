"""Follow a conversation: state the task's contract, stop loops of reads, and restore the task after a compaction."""
