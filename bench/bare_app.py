"""The yardstick: a Starlette application that returns fixed JSON."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route


async def answer(request: Request) -> JSONResponse:
    return JSONResponse({"choices": [{"message": {"role": "assistant", "content": "This is the answer."}}]})


app = Starlette(routes=[Route("/v1/chat/completions", answer, methods=["GET", "POST"])])
