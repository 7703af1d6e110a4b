"""cloudpickle for user code whose annotations Python evaluates lazily."""

import io
from importlib import import_module
from types import FunctionType
from typing import Any, ForwardRef

import cloudpickle

from lightsearch.signatures import ANNOTATION_ERRORS


def _can_evaluate_annotations(function: FunctionType) -> bool:
    try:
        return function.__annotations__ is not None
    except ANNOTATION_ERRORS:
        return False


class _Pickler(cloudpickle.Pickler):
    """Pickles unresolved annotations as strings. cloudpickle would evaluate them, or pickle their module's globals."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ForwardRef):
            return str, (obj.__forward_arg__,)
        if not isinstance(obj, FunctionType) or _can_evaluate_annotations(obj):
            return super().reducer_override(obj)
        annotationlib = import_module("annotationlib")
        annotate = obj.__annotate__
        obj.__annotations__ = annotationlib.get_annotations(obj, format=annotationlib.Format.FORWARDREF)
        try:
            return super().reducer_override(obj)
        finally:
            obj.__annotate__ = annotate


def serialise_object(content: Any) -> bytes:
    """Return what `cloudpickle.dumps(content)` would, for `pickle.loads`."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(content)
    return buffer.getvalue()
