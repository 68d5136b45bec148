"""What programs may rely on, as one fact a line, so that two releases can be compared.

A line that starts with `NEEDS` is a demand on the caller. Every other line is an offer.
"""

import dataclasses
import inspect
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import entry_points

import typer

NEEDS = "needs "
_DOCUMENTED = {"gatecap_trainer.evaluation.scores": ["quick_cider", "score_captions"]}
_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__")
# `load` makes one: its constructor takes types that are not public.
_NOT_CONSTRUCTED = ("gatecap.Captioner",)


def surface(gateway) -> set[str]:
    return {*_python(), *_commands(), *_proto(), *_routes(gateway)}


def breaks(before: set[str], after: set[str]) -> list[str]:
    """Offers that are gone, and new demands made by something that was there before."""
    gone = [f"gone: {line}" for line in before - after if not line.startswith(NEEDS)]
    demands = [line for line in after - before if line.startswith(NEEDS)]
    new = [f"new: {line}" for line in demands if line.partition(" in ")[2] in before]
    return sorted(gone + new)


def _python() -> Iterator[str]:
    exports = {name: import_module(name).__all__ for name in ("gatecap", "gatecap_client")}
    for module, names in (exports | _DOCUMENTED).items():
        for name in names:
            yield from describe(f"{module}.{name}", getattr(import_module(module), name))


def describe(name: str, value) -> Iterator[str]:
    yield name
    if inspect.isclass(value):
        yield from _class(name, value)
    elif callable(value):
        yield f"{name} is {'awaited' if inspect.iscoroutinefunction(value) else 'called'}"
        yield from _arguments(name, value)


def _class(name: str, cls: type) -> Iterator[str]:
    if issubclass(cls, Exception):
        yield from (f"{name} is a {base.__name__}" for base in cls.__mro__[1:-3])
    if inspect.isfunction(cls.__init__) and name not in _NOT_CONSTRUCTED:
        yield from _arguments(name, cls)
    if dataclasses.is_dataclass(cls):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(cls))
    for member, value in inspect.getmembers(cls):
        if (not member.startswith("_") or member in _PROTOCOLS) and not hasattr(Exception, member):
            yield from describe(f"{name}.{member}", value)


def _arguments(name: str, function) -> Iterator[str]:
    parameters = [x for x in inspect.signature(function).parameters.values() if x.name != "self"]
    for place, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.kind != parameter.POSITIONAL_ONLY:
            yield f"{name} takes {parameter.name} by name"
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} in place {place}"
        if parameter.default is parameter.empty:
            yield f"{NEEDS}{parameter.name} in {name}"
        else:
            yield f"{name} has {parameter.name} = {parameter.default!r}"


def _commands() -> Iterator[str]:
    for entry in entry_points(group="gatecap.commands"):
        yield (name := f"gatecap {entry.name}")
        parameters = typer.main.get_command(entry.load()).params
        arguments = [x for x in parameters if x.param_type_name == "argument"]
        for parameter in parameters:
            is_argument = parameter in arguments
            spellings = [*parameter.opts, *parameter.secondary_opts]
            if is_argument:
                spellings = [f"argument {arguments.index(parameter)}"]
            for flag in spellings:
                yield from _flag(name, flag, parameter)


def _flag(command: str, flag: str, parameter) -> Iterator[str]:
    name = f"{command} {flag}"
    yield f"{name} {'stands alone' if getattr(parameter, 'is_flag', False) else 'takes a value'}"
    if parameter.multiple or parameter.nargs == -1:
        yield f"{name} repeats"
    if parameter.envvar:
        yield f"{name} reads ${parameter.envvar}"
    yield from (f"{name} may be {choice}" for choice in parameter.type_descriptor.choices or ())
    if parameter.required:
        yield f"{NEEDS}{flag} in {command}"
    elif parameter.default:
        yield f"{name} = {parameter.default!r}"


def _proto() -> Iterator[str]:
    file = import_module("gatecap_protos.v1.caption_pb2").DESCRIPTOR
    for message in file.message_types_by_name.values():
        yield message.full_name
        for field in message.fields:
            kind = field.message_type.name if field.message_type else f"type {field.type}"
            traits = "repeated " * field.is_repeated + "optional " * field.has_presence
            choice = f" in {field.containing_oneof.name}" if field.containing_oneof else ""
            yield f"{field.full_name} = {field.number}: {traits}{kind}{choice}"
    for service in file.services_by_name.values():
        for call in service.methods:
            request = "stream " * call.client_streaming + call.input_type.name
            reply = "stream " * call.server_streaming + call.output_type.name
            yield f"{call.full_name}({request}) returns {reply}"


def _routes(gateway) -> Iterator[str]:
    for path in ("/", "/docs", "/openapi.json"):
        yield f"GET {path} gives {gateway.get(path).status_code}"
    schema = gateway.get("/openapi.json").json()
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            for parameter in operation.get("parameters", ()):
                yield f"{route} takes {parameter['name']} in the {parameter['in']}"
                if parameter.get("required"):
                    yield f"{NEEDS}{parameter['name']} in {route}"
            for media in operation.get("requestBody", {}).get("content", ()):
                yield f"{route} takes {media}"
    for line in gateway.get("/metrics").text.splitlines():
        if line.startswith("# TYPE gatecap_") and "_created " not in line:
            yield line.replace("# TYPE", "metric")
