"""The shared backend: Redis or Valkey, with a hash for each space."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from uvr_core.errors import ConfigError
from uvr_core.serving.backend import Address, Change, OnlineStoreError

_PREFIX = "uvr:"
_WRITE_TIMEOUT_S = 5

# ARGV is the number of expectations, then a field and a value for each of KEYS. The empty string stands for absence.
_COMPARE_AND_SET = """
for i, hash in ipairs(KEYS) do
    local field, value = ARGV[2 * i], ARGV[2 * i + 1]
    if i <= tonumber(ARGV[1]) then
        if (redis.call('HGET', hash, field) or '') ~= value then return 0 end
    elseif value == '' then
        redis.call('HDEL', hash, field)
    else
        redis.call('HSET', hash, field, value)
    end
end
return 1
"""


class RedisBackend:
    def __init__(self, url: str, deadline_s: float) -> None:
        self._urgent = _client(url, deadline_s)
        self._patient = _client(url, _WRITE_TIMEOUT_S)
        self._compare_and_set = self._patient.register_script(_COMPARE_AND_SET)

    def read(self, addresses: Sequence[Address], *, urgent: bool = False) -> list[bytes | None]:
        with _failures(), (self._urgent if urgent else self._patient).pipeline(transaction=True) as pipeline:
            for space, key in addresses:
                pipeline.hget(_PREFIX + space, key)
            return pipeline.execute()

    def commit(self, changes: Sequence[Change]) -> list[bool]:
        with _failures(), self._patient.pipeline(transaction=False) as pipeline:
            for change in changes:
                entries = [*change.expected.items(), *change.values.items()]
                pairs = (part for (_, key), value in entries for part in (key, value or b""))
                hashes = [_PREFIX + space for (space, _), _ in entries]
                self._compare_and_set(hashes, [len(change.expected), *pairs], pipeline)
            return [bool(made) for made in pipeline.execute()]

    def scan(self, space: str) -> Iterator[tuple[str, bytes]]:
        with _failures():
            for key, value in self._patient.hscan_iter(_PREFIX + space, count=1000):
                yield key.decode(), value

    def spaces(self, prefix: str) -> list[str]:
        with _failures():
            names = set(self._patient.scan_iter(f"{_PREFIX}{prefix}*", count=1000))
        return sorted(name.decode().removeprefix(_PREFIX) for name in names)

    def drop(self, space: str) -> None:
        with _failures():
            self._patient.unlink(_PREFIX + space)


def _client(url: str, timeout_s: float) -> Any:
    try:
        return redis.Redis.from_url(
            url, socket_timeout=timeout_s, socket_connect_timeout=timeout_s, retry=Retry(NoBackoff(), 0), protocol=2
        )
    except ValueError:
        # The address may hold a password, so neither it nor the parser's message is repeated.
        raise ConfigError("UVR_ONLINE_STORE is not an address such as redis://host:6379/0 or rediss://...") from None


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        # A failed pipeline quotes its command, which holds users' data, before the cause.
        cause = str(error).rpartition("caused error: ")[2]
        raise OnlineStoreError(f"the online store at UVR_ONLINE_STORE failed: {cause}") from None
