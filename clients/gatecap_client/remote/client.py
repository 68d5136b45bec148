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
from gatecap_client.remote.calls import CHANNEL_OPTIONS, Attempts, Target, caption_request
from gatecap_protos.messages import caption_from_message
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub

_Request = TypeVar("_Request")
_Response = TypeVar("_Response")

# `caption_many` makes separate calls, not a stream, so that each photo has its own deadline and
# retries, and a proxy can spread them over gateways.
_IN_FLIGHT = 8


class Client:
    """Captions photos through a gateway. It is safe to share between threads.

    A bad image or option raises ImageError or OptionError, as in the library. Anything else
    raises ServerError, or its subclass UnavailableError if a later call may succeed.

    Args:
        address: The gateway's gRPC address, as HOST:PORT.
        timeout: Seconds allowed for each photo, retries included.
        retries: How many more tries to make while the gateway is unavailable.
        api_key: The key that the gateway was started with.
        tls: Encrypt the connection, trusting the public certificate authorities.
        ca_file: Trust the PEM certificates in this file instead. Implies `tls`.
    """

    def __init__(
        self,
        address: str,
        *,
        timeout: float = 120.0,
        retries: int = 3,
        api_key: str | None = None,
        tls: bool = False,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self._target = target = Target(address, timeout, retries, api_key, tls, ca_file)
        self._channel = (
            grpc.secure_channel(address, target.credentials, CHANNEL_OPTIONS)
            if target.credentials
            else grpc.insecure_channel(address, CHANNEL_OPTIONS)
        )
        self._stub = CaptionServiceStub(self._channel)

    @property
    def model(self) -> str:
        """The id of the model that the gateway serves now."""
        return self._call(self._stub.GetModel, pb.GetModelRequest()).model

    def caption(self, image: ImageSource, options: Options | None = None) -> Caption:
        """Caption a path, encoded bytes, a PIL image or an array."""
        request = caption_request(image, options)
        return caption_from_message(self._call(self._stub.Caption, request, image))

    def caption_many(
        self, images: Iterable[ImageSource], options: Options | None = None
    ) -> list[Caption]:
        """Caption images in order, several at a time. The first failure is raised."""
        refuse_single(images)
        return list(in_order(lambda image: self.caption(image, options), images, _IN_FLIGHT))

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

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


class AsyncClient:
    """`Client` for asyncio. It belongs to the event loop in which it is first used."""

    def __init__(
        self,
        address: str,
        *,
        timeout: float = 120.0,
        retries: int = 3,
        api_key: str | None = None,
        tls: bool = False,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self._target = Target(address, timeout, retries, api_key, tls, ca_file)
        self._channel: grpc.aio.Channel | None = None

    async def model(self) -> str:
        """The id of the model that the gateway serves now."""
        stub = CaptionServiceStub(self._connect())
        return (await self._call(stub.GetModel, pb.GetModelRequest())).model

    async def caption(self, image: ImageSource, options: Options | None = None) -> Caption:
        """Caption a path, encoded bytes, a PIL image or an array."""
        request = await asyncio.to_thread(caption_request, image, options)
        stub = CaptionServiceStub(self._connect())
        return caption_from_message(await self._call(stub.Caption, request, image))

    async def caption_many(
        self, images: Iterable[ImageSource], options: Options | None = None
    ) -> list[Caption]:
        """Caption images in order, several at a time. The first failure is raised."""
        refuse_single(images)
        captions: list[Caption] = []
        pending: deque[asyncio.Task[Caption]] = deque()
        try:
            for image in images:
                pending.append(asyncio.create_task(self.caption(image, options)))
                if len(pending) == _IN_FLIGHT:
                    captions.append(await pending.popleft())
            return captions + [await task for task in pending]
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    async def close(self) -> None:
        if self._channel is not None:
            await self._channel.close(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _connect(self) -> grpc.aio.Channel:
        """Not in `__init__`: a channel binds to a loop, and there may be none yet."""
        if self._channel is None:
            address, credentials = self._target.address, self._target.credentials
            self._channel = (
                grpc.aio.secure_channel(address, credentials, CHANNEL_OPTIONS)
                if credentials
                else grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
            )
        return self._channel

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
