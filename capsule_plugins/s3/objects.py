"""The objects under one prefix of a bucket, and the claims of projects among them."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import IO, Any

from botocore.exceptions import BotoCoreError, ClientError

from capsule_core.plugin import StoreError

_SETTLED_SECONDS = 3600


def hashed(name: str) -> str:
    """Give a key's part for any name, so that no name can reach another's objects."""
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]


class Objects:
    """Every failure is a `StoreError`."""

    def __init__(self, client: Any, bucket: str, prefix: str) -> None:
        self._client, self._bucket, self._prefix = client, bucket, prefix

    def put(self, key: str, body: bytes | IO[bytes], **metadata: str) -> None:
        with self._errors():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=body, Metadata=metadata)

    def metadata(self, key: str) -> dict[str, str] | None:
        with self._errors(missing_ok=True):
            return dict(self._client.head_object(Bucket=self._bucket, Key=self._prefix + key)["Metadata"])
        return None

    def read(self, key: str) -> bytes | None:
        with self._errors(missing_ok=True):
            return bytes(self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)["Body"].read())
        return None

    def download(self, key: str, file: IO[bytes]) -> bool:
        with self._errors(missing_ok=True):
            file.writelines(self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)["Body"])
            return True
        return False

    def under(self, folder: str) -> dict[str, Any]:
        """Give S3's listing of each object whose key starts with *folder*, by key."""
        with self._errors():
            listing = self._client.get_paginator("list_objects_v2")
            pages = list(listing.paginate(Bucket=self._bucket, Prefix=self._prefix + folder))
        return {each["Key"].removeprefix(self._prefix): each for page in pages for each in page.get("Contents", ())}

    def delete(self, *keys: str) -> None:
        with self._errors():
            for key in keys:
                self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    @contextlib.contextmanager
    def _errors(self, *, missing_ok: bool = False) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            code = error.response.get("Error", {}).get("Code") if isinstance(error, ClientError) else None
            if not (missing_ok and code in ("404", "NoSuchKey")):
                advice = "Check that it exists, and the client's endpoint and rights."
                raise StoreError(f"The bucket {self._bucket} cannot be used: {error}. {advice}") from error


class Claims:
    """Which projects have stored each capsule, as an empty object for each pair."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def add(self, project: Path, capsule_id: str) -> None:
        self._objects.put(_claim(project, capsule_id), b"")

    def has(self, project: Path, capsule_id: str) -> bool:
        return self._objects.metadata(_claim(project, capsule_id)) is not None

    def remove(self, capsule_id: str, project: Path | None) -> bool:
        """Drop one project's claim, or every project's, and say whether another is left."""
        folder = f"claims/{capsule_id}."
        self._objects.delete(*([_claim(project, capsule_id)] if project else self._objects.under(folder)))
        return bool(self._objects.under(folder))

    def sweep(self, kept: Callable[[], Container[str]], *, at_once: bool = False) -> None:
        """Drop the claims on all but the *kept* capsules. A new one stays for now, as it may be newer than the list."""
        claims, alive = self._objects.under("claims/"), kept()
        for key, listed in claims.items():
            is_settled = at_once or time.time() - listed["LastModified"].timestamp() >= _SETTLED_SECONDS
            if is_settled and key.removeprefix("claims/").partition(".")[0] not in alive:
                self._objects.delete(key)


def _claim(project: Path, capsule_id: str) -> str:
    return f"claims/{capsule_id}.{hashed(project.as_posix())}"
