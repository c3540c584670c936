import datetime

from cellsight.v1 import gateway_pb2 as _gateway_pb2
from cellsight.v1 import tasks_pb2 as _tasks_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Epoch(_message.Message):
    __slots__ = ("format_version", "spec", "request", "created", "origin")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    spec: _tasks_pb2.RunSpec
    request: _gateway_pb2.SubmitRunRequest
    created: _timestamp_pb2.Timestamp
    origin: str
    def __init__(self, format_version: _Optional[int] = ..., spec: _Optional[_Union[_tasks_pb2.RunSpec, _Mapping]] = ..., request: _Optional[_Union[_gateway_pb2.SubmitRunRequest, _Mapping]] = ..., created: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., origin: _Optional[str] = ...) -> None: ...

class Attempt(_message.Message):
    __slots__ = ("beats", "error")
    BEATS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    beats: int
    error: str
    def __init__(self, beats: _Optional[int] = ..., error: _Optional[str] = ...) -> None: ...

class TrainingRecord(_message.Message):
    __slots__ = ("format_version", "request", "inputs", "start", "ontology")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    ONTOLOGY_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    request: _gateway_pb2.SubmitTrainingRequest
    inputs: _containers.RepeatedCompositeFieldContainer[_tasks_pb2.Source]
    start: _tasks_pb2.Source
    ontology: _tasks_pb2.Source
    def __init__(self, format_version: _Optional[int] = ..., request: _Optional[_Union[_gateway_pb2.SubmitTrainingRequest, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[_tasks_pb2.Source, _Mapping]]] = ..., start: _Optional[_Union[_tasks_pb2.Source, _Mapping]] = ..., ontology: _Optional[_Union[_tasks_pb2.Source, _Mapping]] = ...) -> None: ...
