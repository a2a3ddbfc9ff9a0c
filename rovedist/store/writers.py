"""The zarr stores through which a driver writes a run."""

import zlib

from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore, WrapperStore

from rovedist.store.checksums import allow, forget


class OneWriterStore(WrapperStore[LocalStore]):
    """Makes no hard links, which exFAT and SMB lack. zarr uses them against a second writer."""

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        if not await self.exists(key):
            await self.set(key, value)


class CheckedStore(OneWriterStore):
    """Keeps the checksums of all that is written through it."""

    async def set(self, key: str, value: Buffer) -> None:
        checksum = f"{zlib.crc32(value.to_bytes()):08x}"
        allow(self._store.root, key, checksum, only=False)
        await super().set(key, value)
        allow(self._store.root, key, checksum, only=True)

    async def delete(self, key: str) -> None:
        forget(self._store.root, key)
        await super().delete(key)

    async def delete_dir(self, prefix: str) -> None:
        forget(self._store.root, prefix)
        await super().delete_dir(prefix)
