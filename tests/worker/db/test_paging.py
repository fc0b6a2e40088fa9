"""Listings, a page at a time."""

from functools import partial

import pytest

from tests.support.films import film
from worker.admin.audit_log import AuditService
from worker.admin.jobs import JobService
from worker.db.job_filter import JobFilter
from worker.db.paging import every_item
from worker.replay.service import ReplayService


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_pages_of_any_size_add_up_to_the_whole_list(site, limit):
    site.process(film(), film(Modality="CT"), film())
    site.replay()
    site.replay()
    listings = {
        partial(site.service(JobService).jobs, JobFilter()): 3,
        partial(site.service(JobService).jobs, JobFilter(status="done")): 2,
        site.service(ReplayService).replays: 2,
        partial(site.service(ReplayService).reruns, 2): 2,
        partial(site.service(AuditService).histories, JobFilter(model="chest"), None): 2,
    }
    for listing, count in listings.items():
        whole, page = listing(), listing(limit=limit)
        assert (len(whole.items), whole.next_after) == (count, None)
        assert (len(page.items), page.next_after is None) == (min(limit, count), limit >= count)
        paged = list(every_item(partial(listing, limit=limit)))
        assert [getattr(one, "study_uid", one) for one in paged] == [
            getattr(one, "study_uid", one) for one in whole.items
        ]
