"""A store that many machines share, in S3 or a server that speaks its protocol. It needs the extra `s3`."""

from capsule_plugins.s3.store import S3Store

__all__ = ["S3Store"]
