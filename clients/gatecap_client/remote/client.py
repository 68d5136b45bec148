"""Clients for a running gateway, with the methods and records of `Captioner`."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Iterable
from typing import Self, TypeVar

import grpc

from gatecap import Caption, Options
from gatecap.images import ImageSource
from gatecap.runtime.parallel import in_order, refuse_single
from gatecap_client.remote.calls import Attempts, Target, caption_request
from gatecap_client.remote.channels import Channels
from gatecap_protos.messages import caption_from_message
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub

_Request = TypeVar("_Request")
_Response = TypeVar("_Response")

# `caption_many` makes separate calls, not a stream, so that each photo has its own deadline and
# retries, and a proxy can spread them over gateways. One with a GPU asks for more than this.
_LEAST_IN_FLIGHT = 8


class Client:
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
        self._target = target = Target(address, timeout, retries, api_key, tls, ca_file)
        self._channels = Channels(
            lambda: (
                grpc.secure_channel(address, target.credentials, target.options)
                if target.credentials
                else grpc.insecure_channel(address, target.options)
            )
        )
        self._in_flight = 0  # until the gateway has said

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

    def caption_many(
        self, images: Iterable[ImageSource], options: Options | None = None
    ) -> list[Caption]:
        """Caption images in order, several at a time. The first failure is raised."""
        refuse_single(images)
        in_flight = photos_in_flight(self)
        return list(in_order(lambda image: self.caption(image, options), images, in_flight))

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


class AsyncClient:
    """`Client` for asyncio. It belongs to the event loop in which it is first used."""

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
        self._target = target = Target(address, timeout, retries, api_key, tls, ca_file)
        self._channels = Channels(
            lambda: (
                grpc.aio.secure_channel(address, target.credentials, target.options)
                if target.credentials
                else grpc.aio.insecure_channel(address, target.options)
            )
        )
        self._in_flight = 0  # until the gateway has said

    async def model(self) -> str:
        """The id of the model that the gateway serves now."""
        return (await self._describe()).model

    async def caption(self, image: ImageSource, options: Options | None = None) -> Caption:
        """Caption a path, encoded bytes, a PIL image or an array."""
        request = await asyncio.to_thread(caption_request, image, options)
        with self._channels.least_busy() as channel:
            reply = await self._call(CaptionServiceStub(channel).Caption, request, image)
        return caption_from_message(reply)

    async def caption_many(
        self, images: Iterable[ImageSource], options: Options | None = None
    ) -> list[Caption]:
        """Caption images in order, several at a time. The first failure is raised."""
        refuse_single(images)
        if not self._in_flight:
            await self._describe()
        captions: list[Caption] = []
        pending: deque[asyncio.Task[Caption]] = deque()
        try:
            for image in images:
                pending.append(asyncio.create_task(self.caption(image, options)))
                if len(pending) >= self._in_flight:
                    captions.append(await pending.popleft())
            return captions + [await task for task in pending]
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
