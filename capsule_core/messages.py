"""What `Engine.compact` gives, and what it takes to have it read a framework's own messages: a `Format`."""

from capsule_core._internal.compact.entries import Call, Entry, Format, Output, is_plain, texts_of, with_texts
from capsule_core._internal.compact.sending import Compacted

__all__ = ["Call", "Compacted", "Entry", "Format", "Output", "is_plain", "texts_of", "with_texts"]
