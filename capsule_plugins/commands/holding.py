"""Hold a stream back until its view can be made."""

import shutil
from typing import BinaryIO

from capsule_plugins._support.spooling import Spool


class HeldOutput:
    """Once the disk is full, all of the stream goes on as it is, which loses nothing and fills no memory."""

    def __init__(self, stdout: BinaryIO) -> None:
        self.spool = Spool()
        self._stdout = stdout
        self._passing = False

    def append(self, data: bytes) -> None:
        if self._passing:
            self._stdout.write(data)
            self._stdout.flush()
            return
        self.spool.append(data)
        if self.spool.disk_full:
            shutil.copyfileobj(self.spool, self._stdout)
            self.spool.close()
            self.spool, self._passing = Spool(), True
