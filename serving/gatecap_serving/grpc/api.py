"""The methods of gatecap.v1.CaptionService."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import grpc
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import BytesValue

from gatecap import OptionError
from gatecap.options import MAX_BANNED_LENGTH, MAX_PHRASE_LENGTH
from gatecap_protos.messages import ERROR_KEY, caption_to_message, options_from_message
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_serving.failures import SHUTTING_DOWN, BadRequestError, NotReadyError, SlowUploadError
from gatecap_serving.ops.request_log import REQUEST_ID_KEY, RequestLog
from gatecap_serving.service import ENVELOPE_BYTES, Service

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["CaptionService"].full_name
_LEAST_WINDOW = 16
_LONGEST_FILE_NAME = 4096

_Context = grpc.aio.ServicerContext[Any, Any]
_Method = Callable[[_Context, RequestLog], Awaitable[bytes | None]]


class _Request(NamedTuple):
    image: bytes
    file_name: str
    options: pb.Options
    size: int


class CaptionApi:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.calls = 0

    def handler(self) -> grpc.GenericRpcHandler:
        """Every method takes a stream of bytes, which on the wire is the same as one message.

        The generated servicer would read a message whole before we could refuse the call.
        """
        unary, stream = grpc.stream_unary_rpc_method_handler, grpc.stream_stream_rpc_method_handler
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Caption": unary(self._guarded("Caption", self._caption)),
            "CaptionStream": stream(self._guarded("CaptionStream", self._caption_stream)),
            "GetModel": unary(self._guarded("GetModel", self._get_model)),
        }
        return grpc.method_handlers_generic_handler(SERVICE_NAME, methods)

    def _guarded(self, name: str, method: _Method) -> Callable[..., Awaitable[bytes | None]]:
        """Check the key, and turn an error into the call's status."""

        async def answer(_requests: object, context: _Context) -> bytes | None:
            metadata = {k: v for k, v in context.invocation_metadata() or () if isinstance(v, str)}
            with RequestLog(name, metadata.get(REQUEST_ID_KEY)) as request_log:
                trailers = [(REQUEST_ID_KEY, request_log.id)]
                context.set_trailing_metadata(trailers)
                self.calls += 1
                try:
                    self._service.authenticate(metadata.get("authorization"))
                    return await method(context, request_log)
                except Exception as error:
                    failure = request_log.fail(error)
                    # Not `abort`, whose exception stays on the call and keeps the image alive.
                    context.set_code(failure.grpc_status)
                    context.set_details(failure.message)
                    context.set_trailing_metadata([*trailers, (ERROR_KEY, failure.code)])
                    return b""
                finally:
                    self.calls -= 1

        return answer

    async def _caption(self, context: _Context, _: RequestLog) -> bytes:
        service = self._service
        service.check_room()
        with service.admission.grpc_uploads.hold(1):
            async with service.upload_deadline():
                request = _parse(await context.read())
        return (await self._caption_one(request)).SerializeToString()

    async def _get_model(self, _context: _Context, _: RequestLog) -> bytes:
        manifest, limits = self._service.manifest, self._service.settings.limits
        decoder = manifest.decoder
        return pb.GetModelResponse(
            model=manifest.model_id,
            gated=decoder.gated,
            labels=[label.name for label in manifest.labels],
            defaults=pb.Options(
                max_words=decoder.max_words, unique=decoder.unique, beam_width=decoder.beam_width
            ),
            max_bytes=limits.max_bytes,
            max_pixels=limits.max_pixels,
            photos_in_flight=self._service.photos_in_flight(self._service.settings.processes),
        ).SerializeToString()

    async def _caption_stream(self, context: _Context, request_log: RequestLog) -> None:
        self._service.check_room()
        with self._service.admission.grpc_uploads.hold(1):
            await self._pump(context, request_log.id)

    async def _pump(self, context: _Context, request_id: str) -> None:
        """Read ahead of the results, but only into room that single requests can spare."""
        service = self._service
        results: deque[asyncio.Task[pb.CaptionStreamResponse]] = deque()
        draining = asyncio.create_task(service.draining.wait())
        reading: asyncio.Task[Any] | None = None
        ended, timeout = False, service.settings.upload_timeout
        window = max(_LEAST_WINDOW, service.photos_in_flight(processes=1))
        try:
            while results or not (ended or draining.done()):
                room = not results or (len(results) < window and service.admission.half_empty)
                if room and not (reading or ended or draining.done()):
                    reading = asyncio.create_task(context.read())
                awaited = filter(None, (reading, results[0] if results else draining))
                done, _ = await asyncio.wait(
                    awaited, timeout=timeout, return_when=asyncio.FIRST_COMPLETED
                )
                # A stream may wait hours for its next photo, unless it is in the way of others.
                if not (done or results or service.admission.grpc_uploads.half_empty):
                    raise SlowUploadError(
                        f"the stream sent no photo for {timeout:g} s, and the gateway needs "
                        "its place. Open another."
                    )
                if results and results[0].done():
                    await context.write(results.popleft().result().SerializeToString())
                elif reading and reading.done():
                    if not (ended := reading.result() is grpc.aio.EOF):
                        item = self._stream_item(reading.result(), request_id)
                        results.append(asyncio.create_task(item))
                    reading = None
        finally:
            for task in filter(None, (*results, reading, draining)):
                task.cancel()
        if not ended:
            raise NotReadyError(f"{SHUTTING_DOWN}. Send the remaining photos again.")

    async def _stream_item(self, data: bytes, request_id: str) -> pb.CaptionStreamResponse:
        file_name = ""
        with RequestLog("CaptionStream.photo", request_id) as request_log:
            try:
                request = _parse(data)
                del data
                file_name = request.file_name
                return pb.CaptionStreamResponse(caption=await self._caption_one(request))
            except Exception as error:
                failure = request_log.fail(error)
                return pb.CaptionStreamResponse(
                    error=pb.Error(file_name=file_name, code=failure.code, message=failure.message)
                )

    async def _caption_one(self, request: _Request) -> pb.CaptionResponse:
        options = options_from_message(request.options)
        with self._service.admission.bytes.hold(request.size):
            caption = await self._service.caption(request.image, options)
        return caption_to_message(caption, request.file_name)


def _parse(data: object) -> _Request:
    if not isinstance(data, bytes):
        raise BadRequestError("the call ended without a whole request")
    try:
        # A BytesValue has the image's field alone, and keeps the others as bytes. So they are
        # measured before they are parsed: millions of banned words would stall the event loop.
        envelope = BytesValue.FromString(data)
        image = envelope.value
        envelope.ClearField("value")
        if len(rest := envelope.SerializeToString()) > ENVELOPE_BYTES:
            raise OptionError(
                f"the request has {len(rest):,} bytes beside its image. The limit is "
                f"{MAX_PHRASE_LENGTH:,} characters for prefix and {MAX_BANNED_LENGTH:,} for banned."
            )
        request = pb.CaptionRequest.FromString(rest)
    except DecodeError:
        raise BadRequestError("the message is not a gatecap.v1.CaptionRequest") from None
    if len(request.file_name) > _LONGEST_FILE_NAME:
        raise BadRequestError(f"file_name has over {_LONGEST_FILE_NAME} characters")
    return _Request(image, request.file_name, request.options, len(data))
