"""The implementation. Import its names from `capsule_core`."""
