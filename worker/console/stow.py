"""Receiving studies by DICOMweb STOW-RS. They pass through the listener's intake, within the listener's limits."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from functools import partial
from ipaddress import ip_address
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from fastapi.responses import JSONResponse

from dicom_node.net.acceptor.uploads import Upload
from dicom_node.net.web.stow_scp import Origin, StoreRequest, boundary_of
from worker.admin.access.roles import Caller, Permission
from worker.console.backend import needs
from worker.db.database import OUTAGES, Database
from worker.intake.holding import Holder
from worker.intake.ingest import Intake
from worker.intake.reloading.in_force import InForce
from worker.loops import repeating
from worker.storage.journal import Journal
from worker.storage.local import DataFolder

_Sender = Annotated[Caller, needs(Permission.OPERATE)]


class WebIntake:
    """What all STOW-RS requests to one console share."""

    def __init__(self, in_force: InForce, database: Database) -> None:
        self._in_force, self._limits = in_force, in_force.settings.listener
        self._journal = Journal(database, DataFolder.of(in_force.settings))
        self._intake = Intake(self._journal, in_force, timedelta(seconds=self._limits.quiet_seconds))
        self._places = threading.Semaphore(self._limits.max_associations)

    def router(self) -> APIRouter:
        """The endpoints."""
        router = APIRouter(prefix="/dicom-web", tags=["DICOMweb"])

        @router.post("/studies")
        async def store(request: Request, caller: _Sender) -> JSONResponse:
            """Store DICOM files, sent as `multipart/related; type="application/dicom"`."""
            return await self._store(request, caller)

        @router.post("/studies/{study_uid}")
        async def store_in_study(request: Request, caller: _Sender, study_uid: str) -> JSONResponse:
            """Store DICOM files of one study."""
            return await self._store(request, caller, study_uid=study_uid)

        @router.post("/{called_ae}/studies")
        async def store_for_title(request: Request, caller: _Sender, called_ae: str) -> JSONResponse:
            """Store DICOM files as if they were sent to a route's called AE title."""
            return await self._store(request, caller, called_ae)

        return router

    async def _store(
        self, request: Request, caller: Caller, called_ae: str | None = None, study_uid: str | None = None
    ) -> JSONResponse:
        origin = self._origin(request, caller, called_ae or self._limits.ae_title)
        boundary = boundary_of(request.headers.get("content-type", ""))
        if boundary is None or request.headers.get("content-encoding", "identity") != "identity":
            raise HTTPException(415, 'send multipart/related; type="application/dicom", with no Content-Encoding')
        async with contextmanager_in_threadpool(self._receiving(boundary, origin, study_uid)) as receiving:
            pieces = request.stream()
            wants_more = True
            while wants_more and (piece := await self._next_piece(pieces)):
                wants_more = await run_in_threadpool(receiving.write, piece)
        status, answer = receiving.answer()
        return JSONResponse(answer, status, media_type="application/dicom+json")

    async def _next_piece(self, pieces: AsyncIterator[bytes]) -> bytes:
        """The next bytes of a body, or none at its end."""
        try:
            return await asyncio.wait_for(anext(pieces, b""), self._limits.idle_seconds)
        except TimeoutError:
            raise HTTPException(408, "nothing arrived for too long", {"Connection": "close"}) from None

    def _origin(self, request: Request, caller: Caller, called_ae: str) -> Origin:
        """Who sends. The token's name stands for the calling AE title."""
        address, networks = request.client.host if request.client else "", self._limits.allowed_addresses
        if networks and not any(ip_address(address) in network for network in networks):
            raise HTTPException(403, "this address may not send studies")
        if called_ae not in self._in_force.settings.called_titles:
            raise HTTPException(404, "no route has this called AE title")
        return Origin(address, caller.name, called_ae)

    @contextmanager
    def _receiving(self, boundary: str, origin: Origin, study_uid: str | None) -> Iterator[StoreRequest[int]]:
        """A request with a folder for its uploads. While it lasts, its study is held open."""
        if not self._places.acquire(blocking=False):
            raise HTTPException(503, "too many studies are being sent at once", {"Retry-After": "5"})
        with ExitStack() as stack:
            stack.callback(self._places.release)
            incoming = stack.enter_context(self._journal.folder.incoming())
            new_upload = partial(Upload, incoming, self._limits.max_object_bytes, self._limits.reserve_bytes)
            receiving = StoreRequest(boundary, origin, new_upload, self._intake.keep, study_uid)
            stack.enter_context(closing(receiving))

            holder = Holder(self._journal.database)

            def hold() -> None:
                holder.hold(holder.uids_of({study} if (study := receiving.sending_to()) else set()))

            stack.callback(_let_go, holder)
            stack.enter_context(repeating("STOW-RS", hold, wait_first=True))
            yield receiving


def _let_go(holder: Holder) -> None:
    with suppress(*OUTAGES):  # Then the hold runs out by itself.
        holder.hold(())
