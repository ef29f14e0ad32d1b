"""The bounds of the index and of memory, and where `fetch` may go."""

from typing import ClassVar

import attrs

from capsule_core import option


@attrs.frozen(kw_only=True)
class IndexSettings:
    """The search index and the memory of each project."""

    section: ClassVar[str] = "index"
    max_documents: int = option("Most indexed files and texts in a project.", default=10_000, minimum=1)
    max_bytes: int = option("Most indexed text in a project.", default=256 * 2**20, minimum=1)
    max_file_bytes: int = option("The largest file, text or output to index.", default=8 * 2**20, minimum=1)
    max_notes: int = option("Most notes in a project's memory.", default=500, minimum=1)
    recall_tokens: int = option(
        "Most tokens of notes that a new conversation is given. 0 gives none.",
        default=300,
        minimum=0,
        maximum=2000,
        harmless=[0],
    )
    ttl_days: float = option(
        "Days after which an unused index is dropped. Notes stay.", default=90.0, minimum=1, personal=True
    )


@attrs.frozen(kw_only=True)
class FetchSettings:
    """Where `fetch` may connect, and how long it keeps a page."""

    section: ClassVar[str] = "fetch"
    allow_private: bool = option(
        "Allow every private, loopback and link-local address.", default=False, harmless=[False]
    )
    allow_hosts: tuple[str, ...] = option(
        "Allow only these of them: each a name, an address, either with :port, or a network.", default=()
    )
    ttl_ms: int = option(
        "Longest time for which a page is reused without asking its server.", default=3_600_000, minimum=0
    )
