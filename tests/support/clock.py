"""Moving the clock by which the database's times are set."""

from datetime import datetime, timedelta
from unittest import mock

from worker.db.tables import base


def clock_moved(**by):
    class Moved(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(**by)

    return mock.patch.object(base, "datetime", Moved)
