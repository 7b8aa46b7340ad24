"""An asyncio client for a Quorate control plane, which forms and runs etcd clusters.

The commands, views and events are in `quorate.types`. See docs/go-and-python.md.
"""

from ._client import Client, Receipt, connect
from ._codec import to_json
from ._errors import QuorateError
from ._events import Event

__all__ = ["Client", "Event", "QuorateError", "Receipt", "connect", "to_json"]
