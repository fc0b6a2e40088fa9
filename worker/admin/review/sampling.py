"""The service behind Review. It draws one recent result after another at random, flagged and unflagged.

A reader keeps the same draw until they answer or skip it, so reloading the page is no way to choose.
"""

import random
from dataclasses import dataclass
from datetime import date, timedelta

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session

from worker.admin.review.verdicts import Feedback, record
from worker.db.job_filter import start_of
from worker.db.tables import Assessment, Instance, ReviewDraw, now
from worker.errors import ConflictError
from worker.service import Service

_OPEN, _ANSWERED, _SKIPPED = "open", "answered", "skipped"
_BATCH = 200
_RESERVED = timedelta(hours=1)
"""For so long, a study that one reader has open is drawn for no other."""


@dataclass(frozen=True)
class DrawnStudy:
    """The study that a reader is to judge next."""

    draw: int
    study: int
    result: int
    model: str


class ReviewService(Service):
    """One reader's queue."""

    def next(self, model: str | None = None) -> DrawnStudy | None:
        """The reader's open draw, or else a new one. None if nothing is left to judge."""
        of_model = [Assessment.model == model] if model else []
        mine = select(ReviewDraw).where(ReviewDraw.reader == self.actor.name, ReviewDraw.outcome == _OPEN)
        with self.database.read() as session:
            still_open = mine.join(Assessment).where(*_can_be_judged(), *of_model).order_by(ReviewDraw.id)
            if draw := session.scalar(still_open.limit(1)):
                return _drawn_study(draw)
            picked = self._pick(session, of_model)
        if picked is None:
            return None
        with self.database.write() as session:
            draw = ReviewDraw(assessment_id=picked, reader=self.actor.name, outcome=_OPEN)
            session.add(draw)
            session.flush()
            return _drawn_study(draw)

    def answer(self, number: int, feedback: Feedback) -> None:
        """Record the verdict on a draw."""
        with self.database.write() as session:
            draw = self._end(session, number, _ANSWERED)
            if draw.assessment.result_id != feedback.result:
                raise ConflictError("that verdict is for another study")
            record(session, feedback, self.actor.name, drawn=True)

    def skip(self, number: int) -> None:
        """Pass a draw over. It may be drawn for another reader."""
        with self.database.write() as session:
            self._end(session, number, _SKIPPED)

    def answered_today(self) -> int:
        """How many of today's draws the reader has answered."""
        mine = (ReviewDraw.reader == self.actor.name, ReviewDraw.outcome == _ANSWERED)
        with self.database.read() as session:
            return session.scalars(
                select(func.count()).where(*mine, ReviewDraw.drawn_at >= start_of(date.today()))
            ).one()

    def _end(self, session: Session, number: int, outcome: str) -> ReviewDraw:
        draw = session.get(ReviewDraw, number)
        if draw is None or (draw.reader, draw.outcome) != (self.actor.name, _OPEN):
            raise ConflictError("this study is no longer waiting for your verdict")
        draw.outcome = outcome
        return draw

    def _pick(self, session: Session, of_model: list[ColumnElement[bool]]) -> int | None:
        """A stratum by its share in the settings, and then any of its results with the same chance."""
        console = self.settings.console
        first_day = (date.today() - timedelta(days=console.review_days)).isoformat()
        reserved = (ReviewDraw.outcome == _OPEN) & (ReviewDraw.drawn_at > now() - _RESERVED)
        taken = exists().where(
            ReviewDraw.assessment_id == Assessment.id, reserved | (ReviewDraw.reader + "" == self.actor.name)
        )
        flagged_first = random.random() >= console.review_unflagged
        for flagged in (flagged_first, not flagged_first):
            recent = Assessment.day.between(first_day, date.max.isoformat())
            stratum = select(Assessment.id).where(recent, Assessment.flagged == flagged, Assessment.current, *of_model)
            candidates = list(session.scalars(stratum))
            random.shuffle(candidates)
            # Any part of a shuffled list is a fair sample, so only a few results need the slow tests.
            for start in range(0, len(candidates), _BATCH):
                batch = candidates[start : start + _BATCH]
                free = select(Assessment.id).where(Assessment.id.in_(batch), *_can_be_judged(), ~taken)
                if found := session.scalars(free).all():
                    return random.choice(found)
        return None


def _can_be_judged() -> list[ColumnElement[bool]]:
    """The conditions that a result is current, has stored images, and has not been answered in Review."""
    stored = exists().where(Instance.study_id == Assessment.study_id, ~Instance.pruned)
    answered = select(ReviewDraw.id).where(ReviewDraw.assessment_id == Assessment.id, ReviewDraw.outcome == _ANSWERED)
    return [Assessment.current.is_(True), stored.correlate(Assessment), ~answered.correlate(Assessment).exists()]


def _drawn_study(draw: ReviewDraw) -> DrawnStudy:
    return DrawnStudy(draw.id, draw.assessment.study_id, draw.assessment.result_id, draw.assessment.model)
