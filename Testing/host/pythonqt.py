"""The `qt` module: PySide6 underneath, held to PythonQt's rules and to the members that Slicer's Qt 5.15 has.

Properties are attributes, arguments are positional, enums are numbers, lists come back as tuples, a slot gets as
many arguments as it declares, and what a slot raises goes to `sys.excepthook`. A misspelt signal raises, where
Slicer would only print.
"""

import enum
import inspect
import sys
import types
from functools import cache

import shiboken6
from PySide6 import QtCore, QtGui, QtWidgets

from . import api

# Not properties under Slicer, though they are in Qt 6.
_METHODS_IN_QT5 = {"singleShot", "contentsMargins", "sectionsClickable", "sectionsMovable", "sortIndicatorClearable"}
_SIGNALS_OF_QT6 = {"checkStateChanged", "widgetAdded", "visibleChanged", "enabledChanged", "checkableChanged"}
_OF_EVERY_OBJECT = {"parent", "setParent", "children", "findChild", "findChildren", "property", "setProperty"}


class Number(int):
    """An enum value, which remembers its type only so that PySide6 will take it back."""

    def __new__(cls, value, enum_type):
        number = super().__new__(cls, value)
        number._enum = enum_type
        return number

    def __or__(self, other):
        return Number(int(self) | int(other), self._enum)

    def __and__(self, other):
        return Number(int(self) & int(other), self._enum)


def unwrap(value):
    if isinstance(value, Wrapper):
        return value._qt
    if isinstance(value, Number):
        return value._enum(int(value))
    return [unwrap(item) for item in value] if isinstance(value, list | tuple) else value


def wrap(value):
    if isinstance(value, enum.Enum):
        return Number(value.value, type(value))
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    if isinstance(value, shiboken6.Object):
        wrapper = object.__new__(wrapper_class(type(value)))
        object.__setattr__(wrapper, "_qt", value)
        return wrapper
    return value


def _positional(function, name):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError(f"{name} takes no keywords under PythonQt")
        return wrap(function(*unwrap(arguments)))

    return call


@cache
def _members(kind):
    """Like `api.slicer_members`, for any class. None stands for every method, where the listing names none."""
    members = {}
    for base in kind.__mro__:
        if base.__name__ in api.listing()["qt_classes"]:
            members |= dict.fromkeys(api.listing()["qt_classes"][base.__name__] or [None], "call")
    if issubclass(kind, QtCore.QObject):
        meta = next(base for base in kind.__mro__ if base.__module__.startswith("PySide6")).staticMetaObject
        members |= dict.fromkeys(_OF_EVERY_OBJECT, "call")
        for method in map(meta.method, range(meta.methodCount())):
            name = bytes(method.name().data()).decode()
            if method.access() == QtCore.QMetaMethod.Public and name not in _SIGNALS_OF_QT6:
                members[name] = "signal" if method.methodType() == QtCore.QMetaMethod.Signal else "call"
        for each in map(meta.property, range(meta.propertyCount())):
            if each.name() not in _METHODS_IN_QT5:
                members[each.name()] = "rw" if each.isWritable() else "r"
    return members | api.slicer_members(kind.__name__)


def _kind_of(kind, name):
    members = _members(kind)
    found = members.get(name, members.get(None))
    if found is None or name.startswith("_"):
        raise AttributeError(f"Slicer's {kind.__name__} has no member {name}")
    return found


def _signals(source, name):
    """Its overloads, the fullest first."""
    meta = source.metaObject()
    methods = [meta.method(number) for number in range(meta.methodCount())]
    return {
        bytes(method.methodSignature().data()).decode(): method.parameterCount()
        for method in methods
        if method.methodType() == QtCore.QMetaMethod.Signal and bytes(method.name().data()).decode() == name
    }


def _connect(source, signature, slot):
    name = signature.partition("(")[0]
    overloads = _signals(source, name) if _members(type(source)).get(name) == "signal" else {}
    if signature not in overloads:
        raise ValueError(f"{type(source).__name__} has no signal {signature}")
    count = overloads[signature]
    code = getattr(getattr(slot, "__func__", slot), "__code__", None)
    if code and not code.co_flags & inspect.CO_VARARGS:
        count = min(count, code.co_argcount - inspect.ismethod(slot))

    def deliver(*values):
        try:
            slot(*wrap(values[:count]))
        except Exception:
            sys.excepthook(*sys.exc_info())

    QtCore.QObject.connect(source, QtCore.SIGNAL(next(iter(overloads))), deliver)
    return True


class _WrapperType(type):
    def __getattr__(cls, name):
        if name[:1].isupper():
            return wrap(getattr(cls._kind, name))
        _kind_of(cls._kind, name)
        return _positional(getattr(cls._kind, name), name)


class Wrapper(metaclass=_WrapperType):
    def __init__(self, *arguments):
        object.__setattr__(self, "_qt", self._kind(*unwrap(arguments)))

    def __getattr__(self, name):
        target = self._qt
        if not shiboken6.isValid(target):
            raise ValueError(f"{name} was used on a destroyed {type(target).__name__}")
        if name == "connect" and isinstance(target, QtCore.QObject):
            return lambda signature, slot: _connect(target, signature, slot)
        kind = _kind_of(type(target), name)
        if kind == "call":
            return _positional(getattr(target, name), name)
        if kind == "signal":
            return types.SimpleNamespace(
                connect=lambda slot: _connect(target, next(iter(_signals(target, name))), slot)
            )
        return wrap(
            getattr(target, name) if name in api.slicer_members(type(target).__name__) else target.property(name)
        )

    def __setattr__(self, name, value):
        target = self._qt
        if _members(type(target)).get(name) != "rw":
            raise AttributeError(f"{name} is no writable property of Slicer's {type(target).__name__}")
        if name in api.slicer_members(type(target).__name__):
            setattr(target, name, value)
        elif not target.setProperty(name, int(value) if isinstance(value, Number) else unwrap(value)):
            raise AttributeError(f"{name} does not take {value!r}")

    def __eq__(self, other):
        return isinstance(other, Wrapper) and self._qt == other._qt

    def __hash__(self):
        return hash(self._qt)


@cache
def wrapper_class(kind):
    bases = [
        wrapper_class(base)
        for base in kind.__bases__[:1]
        if issubclass(base, shiboken6.Object) and base is not shiboken6.Object
    ]
    return _WrapperType(kind.__name__, (*bases,) or (Wrapper,), {"_kind": kind})


def qt_module():
    def find(name):
        kit = next((kit for kit in (QtCore, QtGui, QtWidgets) if hasattr(kit, name)), None)
        if kit is None or name not in api.listing()["qt_classes"]:
            raise AttributeError(f"Slicer's qt has no {name}")
        return wrapper_class(getattr(kit, name))

    module = types.ModuleType("qt")
    module.__getattr__ = find
    return module
