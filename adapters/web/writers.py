"""The threads that store what the feeds send."""

from asyncio import get_running_loop
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Answer = TypeVar("Answer")

# Most of these wait while one of them stores their messages together.
_FOR_SMALL_BODIES = 32
# A large body takes many times its size in memory once it is read.
_FOR_LARGE_BODIES = 4
_LARGE_BYTES = 2**18


class Writers:
    """Small messages and large loads have threads of their own, so that loads cannot take them all."""

    def __init__(self) -> None:
        self._for_small = ThreadPoolExecutor(_FOR_SMALL_BODIES)
        self._for_large = ThreadPoolExecutor(_FOR_LARGE_BODIES)

    async def run(self, store: Callable[[bytes], Answer], body: bytes) -> Answer:
        """Have a body stored, and return its answer."""
        threads = self._for_large if len(body) > _LARGE_BYTES else self._for_small
        return await get_running_loop().run_in_executor(threads, store, body)

    def close(self) -> None:
        """Wait for the work in hand."""
        self._for_small.shutdown()
        self._for_large.shutdown()
