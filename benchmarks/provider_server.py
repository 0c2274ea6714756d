"""A server that takes time and bills input by GPT-5.6's caching rules. It runs as its own process.

Its arguments are the seconds of a reply, and how many times as long one in 200 takes. A GET
returns, and forgets, each request's start, end, input tokens, and bill in uncached tokens.
"""

import hashlib
import itertools
import json
import sys
import time

from instant_server import REPLY, Handler, seen, serve

IMAGE_TOKENS = LEAST_CACHED = 1024
READ, WRITE = 0.1, 1.25
SECONDS, SLOW = map(float, sys.argv[1:])
cache: set[bytes] = set()
numbers = itertools.count()


class Provider(Handler):
    def do_POST(self) -> None:
        start = time.perf_counter()
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        parts = body["messages"][-1]["content"]
        is_implicit = body.get("prompt_cache_options", {}).get("mode") != "explicit"
        prefix, tokens, breakpoints = hashlib.sha256(), 0, {}
        for part in parts:
            prefix.update((part.get("text") or part["image_url"]["url"]).encode())
            tokens += len(part["text"]) // 4 if "text" in part else IMAGE_TOKENS
            is_marked = "prompt_cache_breakpoint" in part or (is_implicit and part is parts[-1])
            if is_marked and tokens >= LEAST_CACHED:
                breakpoints[prefix.digest()] = tokens
        read = max((length for key, length in breakpoints.items() if key in cache), default=0)
        written = max(breakpoints.values(), default=0) - read

        time.sleep(SECONDS * (SLOW if next(numbers) % 200 == 50 else 1))
        cache.update(breakpoints)  # Only now, so requests that are sent together all miss.
        bill = tokens - read - written + READ * read + WRITE * written
        seen.append((start, time.perf_counter(), tokens, bill))
        details = {"cached_tokens": read, "cache_write_tokens": written}
        usage = {"prompt_tokens": tokens, "completion_tokens": 1, "prompt_tokens_details": details}
        self.send(REPLY | {"usage": usage})


if __name__ == "__main__":
    serve(Provider)
