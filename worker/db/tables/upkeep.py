"""The tables of fetching studies and removing files."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from worker.db.tables.base import Base


class Pull(Base):
    """A study that `wetread pull` has asked for. What arrives of it until then is not live work."""

    __tablename__ = "pulls"

    study_uid: Mapped[str] = mapped_column(unique=True)
    send: Mapped[bool]
    until: Mapped[datetime]
