"""The plugins that ship with Capsule, each registered by entry point like any other."""
