"""Fold a conversation, and look up what was folded."""
