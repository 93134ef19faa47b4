"""The providers' wire formats: one module for each API."""

from askonce.wire.api import Api
from askonce.wire.chat import Chat
from askonce.wire.messages import Messages
from askonce.wire.responses import Responses

APIS: tuple[Api, ...] = (Chat(), Responses(), Messages())
