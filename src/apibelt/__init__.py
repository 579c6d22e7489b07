"""Point apibelt at an OpenAPI URL and a language model can use that API."""

from apibelt.converters.tool import Tool
from apibelt.core.calls import Image, Result, ToolCall
from apibelt.core.errors import Error
from apibelt.executor.oauth import OAuth2
from apibelt.executor.policy import PendingCall
from apibelt.openapi.model import Skipped
from apibelt.toolbox.changes import Changes
from apibelt.toolbox.facade import Toolbox, aload, load

__all__ = [
    "Changes",
    "Error",
    "Image",
    "OAuth2",
    "PendingCall",
    "Result",
    "Skipped",
    "Tool",
    "ToolCall",
    "Toolbox",
    "aload",
    "load",
]
