"""The broker, Redis, which only wakes workers. A message holds nothing, so losing or doubling one does no harm."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import parse_qsl, urlencode

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from models.bundle.registry import TASKS
from worker.db.database import Database
from worker.db.states import JobStatus
from worker.db.tables import Job, Rerun, now
from worker.errors import SettingsError, UnavailableError
from worker.jobs.queue import leases
from worker.settings import Settings

TASK = "wetread.read"
_MAX_WAITING = 16
_GATHER_SECONDS = 0.02
"""The pause after topping up. Under load every job brings a wake-up, and each top-up opens a connection."""
_WHILE_READY = timedelta(seconds=0.5)
"""How often the queues are topped up while jobs are ready. A worker may spend a message on another model's job."""


def queue_name(model: str) -> str:
    """The name of a model's queue in Redis."""
    return f"wetread.{model}"


def queues_for(models: Sequence[str]) -> list[str]:
    """The queues that wake a worker for these models.

    A worker for any model cannot know the names that a reload will add. So a site's own models also share one queue.
    """
    return [queue_name(model) for model in ([*TASKS, *models] if leases.ANY_MODEL in models else models)]


def celery_app(settings: Settings) -> Celery:
    """The Celery application for the broker in the settings."""
    assert settings.broker_url is not None
    app = Celery("wetread")
    app.conf.update(
        broker_url=_verifying(settings.broker_url.get_secret_value()),
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={
            "socket_timeout": 10,
            "socket_connect_timeout": 5,
            "socket_keepalive": True,
            # An acknowledgement that failed to reach Redis would hold the worker's one place for ever.
            "ack_emulation": False,
        },
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
    )
    return app


def _verifying(url: str) -> str:
    """The URL, with the options by which TLS checks the server's certificate and name. kombu's default is not to."""
    if not url.startswith("rediss://"):
        return url
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query)) | {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
    return f"{address}?{urlencode(options)}"


def check(settings: Settings) -> str:
    """Connect to the broker, and return its address without the password."""
    try:
        with celery_app(settings).connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            return str(connection.as_uri())
    except (OperationalError, RedisError) as error:
        raise UnavailableError(f"the broker cannot be used: {error}") from error
    except ValueError:
        raise SettingsError("setting broker_url: not a valid URL") from None


@dataclass(frozen=True)
class Waker:
    """Sends a wake-up message for each job that is ready."""

    database: Database
    app: Celery

    def tick(self) -> timedelta | None:
        """Top each queue up to the number of its ready jobs.

        That also refills an emptied Redis, and never floods one. Returns the time until it is needed again, if no
        wake-up comes.
        """
        wanted: Counter[str] = Counter()
        began = now()
        with self.database.read() as session:
            for model in {*leases.queued_models(session, Job), *leases.queued_models(session, Rerun)}:
                live = session.scalars(leases.ready(Job, model, _MAX_WAITING)).all()
                wanted[model] = len(live or session.scalars(leases.ready(Rerun, model, _MAX_WAITING)).all())
                if model not in TASKS:
                    wanted[leases.ANY_MODEL] += wanted[model]
            if not wanted.total():
                return leases.until_next_due(session, JobStatus.QUEUED, began)
        for model, count in wanted.items():
            if count:
                self._top_up(model, count)
        time.sleep(_GATHER_SECONDS)
        return _WHILE_READY

    def _top_up(self, model: str, wanted: int) -> None:
        queue = queue_name(model)
        try:
            with self.app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
                waiting = connection.default_channel.queue_declare(queue).message_count
                for _ in range(wanted - waiting):
                    self.app.send_task(TASK, queue=queue, connection=connection, retry=False)
        except (OperationalError, RedisError) as error:
            raise UnavailableError(f"the broker cannot be used: {error}") from error
