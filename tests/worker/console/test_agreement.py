"""Review's sample, and the figures that allow for it."""

import random
from collections import Counter

import pytest

from tests.support.console import client_of
from tests.support.crowd import Crowd
from tests.support.films import film
from worker.actors import Actor
from worker.admin.review.agreement import figures
from worker.admin.review.sampling import ReviewService
from worker.admin.review.verdicts import Feedback, VerdictService
from worker.admin.review.weights import JudgedResult, Weights
from worker.db.tables import Assessment
from worker.errors import ConflictError

# 10,000 studies: half of the flags are correct, and the sensitivity is 500 of 950.
SITE = [(True, True)] * 500 + [(True, False)] * 500 + [(False, True)] * 450 + [(False, False)] * 8550
TRUE = {"flags_correct": 0.5, "sensitivity": 500 / 950, "specificity": 8550 / 9050, "agreement": 0.905}


def figures_of(drawn=(), chosen=(), sizes=(1000, 9000)):
    judged = [
        JudgedResult(0, 0, "", flagged, True, {"x": flagged}, {"x": present}, {"x"} if was_drawn else set())
        for was_drawn, studies in ((True, drawn), (False, chosen))
        for flagged, present in studies
    ]
    (found,) = figures(judged, Weights.count(judged, Counter({True: sizes[0], False: sizes[1]})))
    return found


def test_the_intervals_hold_the_truth_though_flagged_studies_are_oversampled_and_misses_are_chosen():
    generator, held = random.Random(0), Counter()
    chosen, rest = SITE[1000:1100], SITE[1100:]  # A hundred misses that readers came upon, and reported.
    for _ in range(100):
        found = figures_of(generator.sample(SITE[:1000], 200) + generator.sample(rest, 100), chosen)
        held.update(
            name for name, true in TRUE.items() if getattr(found, name).low <= true <= getattr(found, name).high
        )
        assert found.as_judged.high < TRUE["agreement"]
    assert min(held[name] for name in TRUE) >= 89


def test_a_small_sample_without_a_miss_does_not_show_a_high_sensitivity():
    found = figures_of([(True, True)] * 100 + [(False, False)] * 10)
    assert (found.sensitivity.value, found.sensitivity.low < 0.5) == (1, True)


def test_chosen_studies_give_no_weighted_figure_unless_they_are_all_studies():
    some = figures_of(chosen=SITE[::50])
    assert (some.allows_for_sampling, some.sensitivity, some.flags_correct, some.agreement) == (False, None, None, None)
    only_flags = figures_of(drawn=SITE[:1000:10])
    assert (only_flags.flags_correct.value, only_flags.sensitivity) == (0.5, None)
    every = figures_of(chosen=SITE)
    assert {name: getattr(every, name).value for name in TRUE} == pytest.approx(TRUE, abs=1e-4)


def test_review_draws_both_strata_once_each_and_its_weights_add_up_to_the_studies(site):
    site.process(film())
    Crowd(site, {1: 1}, reviewed=0).add(299, days=0)  # On one day, or the hour would change the order of the draw.
    random.seed(0)
    mine, theirs = (ReviewService(site.settings, site.database, Actor(name)) for name in ("Ana", "Ben"))
    skipped = mine.next()
    assert mine.next() == skipped != theirs.next()
    with pytest.raises(ConflictError):
        theirs.skip(skipped.draw)
    mine.skip(skipped.draw)
    drawn = []
    for _ in range(45):
        drawn.append(one := mine.next("chest"))
        mine.answer(one.draw, Feedback(one.result, {"mass": False}))
    with pytest.raises(ConflictError):
        mine.answer(one.draw, Feedback(one.result, {"mass": False}))
    assert len({one.result for one in (*drawn, skipped, theirs.next())}) == 47
    assert (mine.answered_today(), mine.next("skin")) == (45, None)

    with site.database.read() as session:
        flagged = {row.result_id: row.flagged for row in session.query(Assessment)}
    assert 7 < sum(not flagged[one.result] for one in drawn) < 24
    site.service(VerdictService).give([Feedback(drawn[0].result, {"mass": True})])  # A correction stays in the sample.
    stood_for = Counter()
    for study in site.service(VerdictService).labelled("chest"):
        stood_for[flagged[study.result]] += study.weights["mass"]
    assert stood_for == pytest.approx(Counter(flagged.values()))
    agreement = client_of(site, "reader").get("/api/models/chest/agreement").json()
    (mass,) = agreement["findings"]
    assert (mass["judged"], mass["allows_for_sampling"], mass["correct_flags"] + mass["misses"]) == (45, True, 1)
    assert sum(month["judged"] for month in agreement["months"].values()) == 45
