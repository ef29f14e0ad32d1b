"""The steps that change a capsule. Each holds its lock and leaves an entry in its ledger."""
