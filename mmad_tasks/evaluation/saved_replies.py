"""The replies of an unfinished run, saved as they arrive so that the same command can carry on."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from mmad_tasks.runs.run_files import FORMAT, UNFINISHED, saving
from mmad_tasks.errors import log
from mmad_tasks.host.reply import Reply


class Journal:
    """A line for each reply. The file's name holds a hash of all that decides the replies."""

    def __init__(self, folder: Path, task: str, identity: Mapping[str, Any]) -> None:
        text = json.dumps([FORMAT, identity], sort_keys=True, default=str)
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        self._others = re.compile(rf"{UNFINISHED}{re.escape(task)}_[0-9a-f]{{16}}\.jsonl")
        self.path = folder / f"{UNFINISHED}{task}_{digest}.jsonl"

    def load(self) -> dict[int, Reply]:
        """The saved replies by item. It also proves, before any request, that we can write."""
        self.append({})
        replies = {}
        for line in self.path.read_bytes().splitlines():
            try:
                saved = json.loads(line)
            except ValueError:
                continue  # A crash or a full disk tore this line; its request is asked again.
            replies[saved["index"]], time = Reply.from_json(saved), saved["time"]
        if replies:
            log.info(
                "Resuming: reusing %d saved replies, the last from %s. To start afresh, delete %s",
                *(len(replies), time, self.path),
            )
        else:
            self.discard()
            for other in filter(self._others.fullmatch, os.listdir(self.path.parent)):
                log.info(
                    "Not resuming from %s: its model, server address, settings or limit differ.",
                    other,
                )
        return replies

    def append(self, replies: Mapping[int, Reply]) -> None:
        time = datetime.now().astimezone().isoformat(" ", "seconds")
        lines = (json.dumps({"index": n, "time": time, **replies[n].to_json()}) for n in replies)
        with saving(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write("".join(f"\n{line}" for line in lines))  # A new line, even after a torn one.
            file.flush()
            os.fsync(file.fileno())

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
