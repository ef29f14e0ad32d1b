"""Errors and exit codes of research capsules."""

import enum

from capsule_core import CapsuleError
from capsule_plugins.kit import extras


class ResearchError(CapsuleError):
    """A step was refused, or a file cannot be used."""


class TamperedError(ResearchError):
    """The files of a capsule no longer match its record."""


class NotStartedError(ResearchError):
    """A run was refused or cancelled before any of its code ran, so it was no try."""


class CheckError(ResearchError):
    """A check cannot be read or decided. That is never the same as a check that is false."""


class Exit(enum.IntEnum):
    """How the research commands end. 1 is a refused call and 2 a usage error, as for every command."""

    VERIFIED = 0
    REFUTED = 3
    FAILED = 4
    TAMPERED = 5
    RESERVATIONS = 6
    DIFFERS = 7
    NOT_ENDED = 8


def cancellation(*, started: bool) -> ResearchError:
    """Give the error of a run that was cancelled."""
    return ResearchError("it was cancelled") if started else NotStartedError("it was cancelled before it started")


def require_extra(extra: str, feature: str) -> None:
    """Refuse *feature* unless its extra is installed."""
    try:
        extras.require(extra, feature)
    except extras.MissingExtraError as error:
        raise ResearchError(str(error)) from None
