"""Clients for a running gateway, with the methods and records of `Captioner`."""

import asyncio
import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Generic, Literal, Self, TypeVar, overload

import grpc

from gatecap import Caption, Options
from gatecap.images import ImageSource
from gatecap.runtime.batches import failure_at, refuse_single
from gatecap.runtime.parallel import in_order
from gatecap_client.remote.calls import Attempts, Target, caption_request
from gatecap_client.remote.channels import Channel, Channels
from gatecap_protos.messages import caption_from_message
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub

_Request = TypeVar("_Request")
_Response = TypeVar("_Response")

# `caption_many` makes separate calls, not a stream, so that each photo has its own deadline and
# retries, and a proxy can spread them over gateways. One with a GPU asks for more than this.
_LEAST_IN_FLIGHT = 8


class _Caller(ABC, Generic[Channel]):
    def __init__(
        self,
        address: str,
        *,
        timeout: float = 120.0,
        retries: int = 3,
        api_key: str | None = None,
        tls: bool | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self._target = Target(address, timeout, retries, api_key, tls, ca_file)
        self._channels: Channels[Channel] = Channels(self._connect)
        self._in_flight = 0  # until the gateway has said

    @abstractmethod
    def _connect(self) -> Channel: ...


class Client(_Caller[grpc.Channel]):
    """Captions photos through a gateway. It is safe to share between threads.

    A bad image or option raises ImageError or OptionError, as in the library. Anything else
    raises ServerError, or its subclass UnavailableError if a later call may succeed.

    Args:
        address: The gateway's gRPC address, as HOST:PORT.
        timeout: Seconds allowed for each photo, retries included.
        retries: How many more tries to make while the gateway is unavailable.
        api_key: The key that the gateway was started with.
        tls: Encrypt the connection, trusting the public certificate authorities. None does so
            if there is an API key and the host is not loopback.
        ca_file: Trust the PEM certificates in this file instead. Implies `tls`.
    """

    def _connect(self) -> grpc.Channel:
        target = self._target
        if target.credentials:
            return grpc.secure_channel(target.address, target.credentials, target.options)
        return grpc.insecure_channel(target.address, target.options)

    @property
    def model(self) -> str:
        """The id of the model that the gateway serves now."""
        return self._describe().model

    def caption(self, image: ImageSource, options: Options | None = None) -> Caption:
        """Caption a path, encoded bytes, a PIL image or an array."""
        request = caption_request(image, options)
        with self._channels.least_busy() as channel:
            reply = self._call(CaptionServiceStub(channel).Caption, request, image)
        return caption_from_message(reply)

    @overload
    def caption_many(
        self,
        images: Iterable[ImageSource],
        options: Options | None = None,
        return_exceptions: Literal[False] = False,
    ) -> list[Caption]: ...

    @overload
    def caption_many(
        self,
        images: Iterable[ImageSource],
        options: Options | None = None,
        return_exceptions: bool = False,
    ) -> list[Caption | Exception]: ...

    def caption_many(
        self,
        images: Iterable[ImageSource],
        options: Options | None = None,
        return_exceptions: bool = False,
    ) -> Sequence[Caption | Exception]:
        """Caption images in order, several at a time. Failures are as in `Captioner`."""
        refuse_single(images)

        def attempt(numbered: tuple[int, ImageSource]) -> Caption | Exception:
            index, image = numbered
            try:
                return self.caption(image, options)
            except Exception as error:
                return failure_at(index, error, return_exceptions)

        return list(in_order(attempt, enumerate(images), photos_in_flight(self)))

    def close(self) -> None:
        for channel in self._channels.opened:
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _describe(self) -> pb.GetModelResponse:
        with self._channels.least_busy() as channel:
            reply = self._call(CaptionServiceStub(channel).GetModel, pb.GetModelRequest())
        self._in_flight = max(reply.photos_in_flight, _LEAST_IN_FLIGHT)
        return reply

    def _call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[_Request, _Response]",
        request: _Request,
        image: ImageSource | None = None,
    ) -> _Response:
        attempts = Attempts(self._target, image)
        while True:
            try:
                return method(request, timeout=attempts.time_left, metadata=self._target.metadata)
            except grpc.RpcError as failure:
                time.sleep(attempts.pause_after(failure))


def photos_in_flight(client: Client) -> int:
    """How many calls to keep under way. The gateway is asked only once."""
    if not client._in_flight:
        client._describe()
    return client._in_flight


class AsyncClient(_Caller[grpc.aio.Channel]):
    """`Client` for asyncio. It belongs to the event loop in which it is first used."""

    def _connect(self) -> grpc.aio.Channel:
        target = self._target
        if target.credentials:
            return grpc.aio.secure_channel(target.address, target.credentials, target.options)
        return grpc.aio.insecure_channel(target.address, target.options)

    async def model(self) -> str:
        """The id of the model that the gateway serves now."""
        return (await self._describe()).model

    async def caption(self, image: ImageSource, options: Options | None = None) -> Caption:
        """Caption a path, encoded bytes, a PIL image or an array."""
        request = await asyncio.to_thread(caption_request, image, options)
        with self._channels.least_busy() as channel:
            reply = await self._call(CaptionServiceStub(channel).Caption, request, image)
        return caption_from_message(reply)

    @overload
    async def caption_many(
        self,
        images: Iterable[ImageSource],
        options: Options | None = None,
        return_exceptions: Literal[False] = False,
    ) -> list[Caption]: ...

    @overload
    async def caption_many(
        self,
        images: Iterable[ImageSource],
        options: Options | None = None,
        return_exceptions: bool = False,
    ) -> list[Caption | Exception]: ...

    async def caption_many(
        self,
        images: Iterable[ImageSource],
        options: Options | None = None,
        return_exceptions: bool = False,
    ) -> Sequence[Caption | Exception]:
        """Caption images in order, several at a time. Failures are as in `Captioner`."""
        refuse_single(images)

        async def attempt(index: int, image: ImageSource) -> Caption | Exception:
            try:
                return await self.caption(image, options)
            except Exception as error:
                return failure_at(index, error, return_exceptions)

        if not self._in_flight:
            await self._describe()
        results: list[Caption | Exception] = []
        pending: deque[asyncio.Task[Caption | Exception]] = deque()
        try:
            for index, image in enumerate(images):
                pending.append(asyncio.create_task(attempt(index, image)))
                if len(pending) >= self._in_flight:
                    results.append(await pending.popleft())
            return results + [await task for task in pending]
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    async def close(self) -> None:
        for channel in self._channels.opened:
            await channel.close(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _describe(self) -> pb.GetModelResponse:
        with self._channels.least_busy() as channel:
            reply = await self._call(CaptionServiceStub(channel).GetModel, pb.GetModelRequest())
        self._in_flight = max(reply.photos_in_flight, _LEAST_IN_FLIGHT)
        return reply

    async def _call(
        self,
        method: "grpc.aio.UnaryUnaryMultiCallable[_Request, _Response]",
        request: _Request,
        image: ImageSource | None = None,
    ) -> _Response:
        attempts, metadata = Attempts(self._target, image), self._target.metadata
        while True:
            try:
                return await method(request, timeout=attempts.time_left, metadata=metadata)
            except grpc.RpcError as failure:
                await asyncio.sleep(attempts.pause_after(failure))
