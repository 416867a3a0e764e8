"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.middleware.errors import ServerErrorMiddleware

from mrc_dist.errors import UserError
from mrc_dist.inference.answering import Answers, Line
from mrc_dist.serving.bodies import Around, Ask, Feedback, Predict, Refusal, Search, fault_in_words
from mrc_dist.serving.browsing import Browsing
from mrc_dist.serving.documents import document
from mrc_dist.serving.guard import Guard, as_json
from mrc_dist.serving.metrics import measured
from mrc_dist.serving.page import page
from mrc_dist.serving.service import Service

_PATHS = ("/", "/ask", "/predict", "/health", "/metrics", "/openapi.json")
_PATHS_OF_THE_PAGE = ("/search", "/around", "/document", "/feedback")
_LEFT = 499  # nginx's status for a client that left; only the metrics see it
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": cause}
    for status, cause in {
        401: "The token is missing or wrong.",
        413: "The body is too large, or has too many records.",
        415: "The body is not declared as JSON.",
        422: "A field or a record is wrong.",
        503: "The queue is full, or the documents cannot be read.",
    }.items()
}


def create_app(service: Service, token: str | None, max_bytes: int) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with service.documents.watched() if service.documents else nullcontext():
            yield

    app = FastAPI(
        title="mrc-dist",
        version="1",
        lifespan=lifespan,
        docs_url=None,  # these two pages load their scripts from a CDN
        redoc_url=None,
        exception_handlers={UserError: _refusal, RequestValidationError: _refusal},
    )
    app.add_middleware(Guard, token, max_bytes)
    app.add_middleware(ServerErrorMiddleware, _refusal)  # inside `measured`, which then counts it
    app.add_middleware(measured, service.metrics, _PATHS + _PATHS_OF_THE_PAGE)
    bearer = [Depends(HTTPBearer())] if token else []  # for the description; Guard checks it

    def browsing() -> Browsing:
        return Browsing(service.retriever.corpus, token)

    @app.post("/ask", response_model=Answers, responses=_REFUSALS, dependencies=bearer)
    async def ask(body: Ask, request: Request) -> Response:
        """Answer a question from the server's documents."""

        async def answers() -> Answers:
            result = await service.ask(body)
            return browsing().with_links(result) if body.mark else result

        return await _while_wanted(answers(), request)

    @app.post("/predict", response_model=list[Line], responses=_REFUSALS, dependencies=bearer)
    async def predict(body: Predict, request: Request) -> Response:
        """Answer records such as a file of questions holds, in their order."""
        return await _while_wanted(service.predict(body), request)

    @app.post("/search", responses=_REFUSALS, dependencies=bearer)
    async def search(body: Search, request: Request) -> Response:
        """The ten best passages, each with its sentences."""

        async def passages() -> object:
            return browsing().shown(await service.search(body))

        return await _while_wanted(passages(), request)

    @app.post("/around", responses=_REFUSALS, dependencies=bearer)
    def around(body: Around) -> Response:
        """The passage at a place of a file, between the one before and the one after."""
        return as_json(browsing().around(body.file, body.start))

    @app.get("/document", response_class=Response)
    def get_document(id: str) -> Response:
        """An indexed file, by a `link` that another route gave."""
        return document(service.retriever.corpus, id)

    if sheet := service.feedback:

        @app.post("/feedback", responses=_REFUSALS, dependencies=bearer)
        def feedback(body: Feedback) -> Response:
            """Add a question to the sheet, with its right answer or with none."""
            try:
                browsing().record(sheet, body)
            except OSError as error:
                return as_json({"detail": f"The sheet cannot be written: {error.strerror}."}, 503)
            return as_json({"status": "ok"})

    @app.head("/health", include_in_schema=False)
    @app.get("/health", responses={503: {"description": "The documents cannot be read."}})
    async def health() -> Response:
        """Whether questions can be answered. It needs no token."""
        if service.documents and service.documents.fault:
            return as_json({"status": "the documents cannot be read"}, 503)
        return as_json({"status": "ok"})

    @app.get("/metrics", response_class=Response, dependencies=bearer)
    async def metrics() -> Response:
        """For Prometheus."""
        text = generate_latest(service.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return page(service, needs_token=bool(token))

    return app


async def _while_wanted(work: Awaitable[object], request: Request) -> Response:
    """The body has been read, so the next message is that the client has left."""
    answer, left = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, left], return_when=asyncio.FIRST_COMPLETED)
        return as_json(answer.result()) if answer.done() else Response(status_code=_LEFT)
    except asyncio.CancelledError:
        return as_json({"detail": "The server is stopping. Try again."}, 503)
    finally:
        answer.cancel()
        left.cancel()


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return as_json({"detail": " ".join(map(fault_in_words, error.errors()[:5]))}, 422)
    if isinstance(error, UserError):
        return as_json({"detail": str(error)}, 422)
    return as_json({"detail": "The server failed on this request. Its log has the cause."}, 500)
