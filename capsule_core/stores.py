"""What a store of your own shares with Capsule's: how content is read and named, and which capsules expire."""

from capsule_core._internal.store.base import Content, chunks_of, id_of
from capsule_core._internal.store.collector import Entry, choose_victims, trusted_now

__all__ = ["Content", "Entry", "choose_victims", "chunks_of", "id_of", "trusted_now"]
