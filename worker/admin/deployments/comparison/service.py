"""The service that compares trials with the live service. It changes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import func

from models import progress
from models.bundle import registry
from models.bundle.manifest import Label, Manifest
from worker.admin.deployments.comparison import figures
from worker.admin.deployments.comparison.figures import ComparedBundle, Comparison
from worker.admin.deployments.comparison.labels import StudyLabels, match_labels
from worker.admin.deployments.comparison.pairs import Reading, pair_up
from worker.admin.feedback.label_table import read_label_table
from worker.db.job_filter import JobFilter
from worker.db.tables import Job
from worker.errors import InvalidRequestError, NoMatchError
from worker.routing.deployments import LIVE
from worker.service import Service
from worker.storage.local import DataFolder


@dataclass(frozen=True)
class Trial:
    """A bundle that has had jobs as a trial, whether or not it still is one."""

    model: str
    bundle: str
    """Its digest."""
    jobs: int


class ComparisonService(Service):
    """Trials beside the live service."""

    def trials(self, wanted: JobFilter) -> list[Trial]:
        """The trials of classifiers among the `wanted` jobs, oldest first. A draft has no flags of its own."""
        query = wanted.jobs().where(Job.trial != LIVE).with_only_columns(Job.model, Job.trial, func.count())
        if wanted.bundles is not None:
            query = query.where(Job.trial.in_(wanted.bundles))
        with self.database.read() as session:
            found = session.execute(query.group_by(Job.model, Job.trial).order_by(func.min(Job.id))).all()
        trials = [Trial(str(model), bundle, jobs) for model, bundle, jobs in found]
        return [trial for trial in trials if not registry.task(trial.model).classifier]

    def compare_all(self, wanted: JobFilter, labels: Path | None = None) -> list[Comparison]:
        """A comparison for each trial among the `wanted` jobs. Raises NoMatchError if there is none."""
        if not (trials := self.trials(wanted)):
            raise NoMatchError("no trial of a classifier has a job in that selection: see `trials` in [models.NAME]")
        if labels and len(models := sorted({trial.model for trial in trials})) > 1:
            raise InvalidRequestError(f"name the model that the labels are for: {' or '.join(models)}")
        return [self.compare(trial, wanted, labels) for trial in trials]

    def compare(self, trial: Trial, wanted: JobFilter, labels: Path | None = None) -> Comparison:
        """One trial beside the live service, over the `wanted` jobs. `labels` is a table by accession number."""
        with self.database.read() as session:
            pairs, unpaired = pair_up(session, replace(wanted, model=trial.model, bundles=None), trial.bundle)
        scored = [pair for pair in pairs if pair.both_scored]
        digests = {trial.bundle, *(pair.live.bundle for pair in pairs)}
        read = (
            match_labels(read_label_table(labels, self._labels(digests)), scored)
            if labels and scored
            else StudyLabels()
        )
        columns = figures.columns_of(scored, read.by_accession)
        each = progress.tracked(columns.items(), "Comparing findings")
        return Comparison(
            model=trial.model,
            since=wanted.since.isoformat() if wanted.since else None,
            until=wanted.until.isoformat() if wanted.until else None,
            live=self._bundles([pair.live for pair in pairs]),
            trial=self._bundle(trial.bundle, [pair.trial.status for pair in pairs]),
            studies=len(pairs),
            scored=len(scored),
            unpaired=dict(unpaired),
            labelled=sum(pair.accession in read.by_accession for pair in scored) if labels else None,
            left_out_of_labels=read.left_out,
            live_flagged=figures.any_flag([pair.live for pair in scored]),
            trial_flagged=figures.any_flag([pair.trial for pair in scored]),
            findings=[figures.compare_finding(label, one) for label, one in each],
            disagreements=list(figures.disagreements(pairs, read.by_accession)),
            columns=columns,
        )

    def _bundles(self, readings: Sequence[Reading]) -> list[ComparedBundle]:
        statuses = defaultdict(list)
        for reading in readings:
            statuses[reading.bundle].append(reading.status)
        return [self._bundle(digest, of_one) for digest, of_one in statuses.items()]

    def _bundle(self, digest: str, statuses: Iterable[str]) -> ComparedBundle:
        name = DataFolder.of(self.settings).bundle(digest).manifest.name
        return ComparedBundle(name, digest, dict(Counter(statuses)))

    def _labels(self, digests: Iterable[str]) -> list[Label]:
        """The findings of these bundles."""
        manifests = [DataFolder.of(self.settings).bundle(digest).manifest for digest in sorted(digests)]
        return [label for manifest in manifests if isinstance(manifest, Manifest) for label in manifest.labels]
