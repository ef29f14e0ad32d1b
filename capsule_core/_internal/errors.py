"""Errors whose message is fit to show: it names the cause and the way out."""


class CapsuleError(Exception):
    """The base of every error that Capsule raises on purpose."""


class PayloadError(CapsuleError):
    """A call was malformed or not allowed. Nothing was done."""


class SettingsError(CapsuleError):
    """A settings file, a filter file or an environment variable cannot be used."""


class StoreError(CapsuleError):
    """The state folder cannot be read or written."""


class NeverStoredError(StoreError):
    """The bytes hold a secret, so they were not stored."""


class DamagedDatabaseError(StoreError):
    """Only a rebuild mends it."""


class UnknownCapsuleError(CapsuleError):
    """No capsule has this id."""

    def __init__(self, capsule_id: str) -> None:
        super().__init__(capsule_id)
        self.capsule_id = capsule_id

    def __str__(self) -> str:
        return (
            f"{self.capsule_id} is not in the store: it was mistyped, collected or purged. "
            "Check the id, or run the command again."
        )


class DamagedCapsuleError(StoreError):
    """The stored bytes no longer match their hash."""

    def __init__(self, capsule_id: str) -> None:
        super().__init__(capsule_id)
        self.capsule_id = capsule_id

    def __str__(self) -> str:
        return (
            f"{self.capsule_id} is damaged: its bytes do not match their hash, so none are shown. "
            "Run the command again, and `capsule doctor --repair` to check the store."
        )
