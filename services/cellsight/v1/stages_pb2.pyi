from cellsight.v1 import tasks_pb2 as _tasks_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Delivery(_message.Message):
    __slots__ = ("lab", "run_id", "epoch", "task")
    LAB_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    lab: str
    run_id: str
    epoch: int
    task: _tasks_pb2.Task
    def __init__(self, lab: _Optional[str] = ..., run_id: _Optional[str] = ..., epoch: _Optional[int] = ..., task: _Optional[_Union[_tasks_pb2.Task, _Mapping]] = ...) -> None: ...

class IngestServicePerformRequest(_message.Message):
    __slots__ = ("delivery",)
    DELIVERY_FIELD_NUMBER: _ClassVar[int]
    delivery: Delivery
    def __init__(self, delivery: _Optional[_Union[Delivery, _Mapping]] = ...) -> None: ...

class IngestServicePerformResponse(_message.Message):
    __slots__ = ("done",)
    DONE_FIELD_NUMBER: _ClassVar[int]
    done: _tasks_pb2.Done
    def __init__(self, done: _Optional[_Union[_tasks_pb2.Done, _Mapping]] = ...) -> None: ...

class DoubletsServicePerformRequest(_message.Message):
    __slots__ = ("delivery",)
    DELIVERY_FIELD_NUMBER: _ClassVar[int]
    delivery: Delivery
    def __init__(self, delivery: _Optional[_Union[Delivery, _Mapping]] = ...) -> None: ...

class DoubletsServicePerformResponse(_message.Message):
    __slots__ = ("done",)
    DONE_FIELD_NUMBER: _ClassVar[int]
    done: _tasks_pb2.Done
    def __init__(self, done: _Optional[_Union[_tasks_pb2.Done, _Mapping]] = ...) -> None: ...

class ExpressionServicePerformRequest(_message.Message):
    __slots__ = ("delivery",)
    DELIVERY_FIELD_NUMBER: _ClassVar[int]
    delivery: Delivery
    def __init__(self, delivery: _Optional[_Union[Delivery, _Mapping]] = ...) -> None: ...

class ExpressionServicePerformResponse(_message.Message):
    __slots__ = ("done",)
    DONE_FIELD_NUMBER: _ClassVar[int]
    done: _tasks_pb2.Done
    def __init__(self, done: _Optional[_Union[_tasks_pb2.Done, _Mapping]] = ...) -> None: ...

class ImagingServicePerformRequest(_message.Message):
    __slots__ = ("delivery",)
    DELIVERY_FIELD_NUMBER: _ClassVar[int]
    delivery: Delivery
    def __init__(self, delivery: _Optional[_Union[Delivery, _Mapping]] = ...) -> None: ...

class ImagingServicePerformResponse(_message.Message):
    __slots__ = ("done",)
    DONE_FIELD_NUMBER: _ClassVar[int]
    done: _tasks_pb2.Done
    def __init__(self, done: _Optional[_Union[_tasks_pb2.Done, _Mapping]] = ...) -> None: ...

class AnnotationServicePerformRequest(_message.Message):
    __slots__ = ("delivery",)
    DELIVERY_FIELD_NUMBER: _ClassVar[int]
    delivery: Delivery
    def __init__(self, delivery: _Optional[_Union[Delivery, _Mapping]] = ...) -> None: ...

class AnnotationServicePerformResponse(_message.Message):
    __slots__ = ("done",)
    DONE_FIELD_NUMBER: _ClassVar[int]
    done: _tasks_pb2.Done
    def __init__(self, done: _Optional[_Union[_tasks_pb2.Done, _Mapping]] = ...) -> None: ...

class ReportingServicePerformRequest(_message.Message):
    __slots__ = ("delivery",)
    DELIVERY_FIELD_NUMBER: _ClassVar[int]
    delivery: Delivery
    def __init__(self, delivery: _Optional[_Union[Delivery, _Mapping]] = ...) -> None: ...

class ReportingServicePerformResponse(_message.Message):
    __slots__ = ("done",)
    DONE_FIELD_NUMBER: _ClassVar[int]
    done: _tasks_pb2.Done
    def __init__(self, done: _Optional[_Union[_tasks_pb2.Done, _Mapping]] = ...) -> None: ...
