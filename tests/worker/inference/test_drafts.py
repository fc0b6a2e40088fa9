"""Draft reports, from a study's arrival to the SR."""

import json
import re
import shutil

from pydicom import dcmread, uid

from models.bundle.folders import MANIFEST
from models.inference.classifier import Classifier
from models.tasks.chest_report import drafter as drafter_module
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import sentences
from tests.support.films import LEG, RG1, again, beside, chest, film, saved
from tests.support.reports import assert_valid, groups_of, items, text_of
from worker.routing.defaults import DEFAULT_ROUTES

DRAFT_ONLY = [{"name": "draft", "model": "chest-report"}]


def numbered(site, number):
    return [document for document in site.delivered() if document.SeriesNumber == number]


def sections(document):
    return {
        item.ConceptNameCodeSequence[0].CodeMeaning: [line.TextValue for line in item.ContentSequence]
        for item in items(document)
        if item.ValueType == "CONTAINER"
    }


def test_a_draft_names_what_any_frontal_flags_and_says_what_it_is(make_site, readers, tmp_path):
    site, first = make_site(routes=DEFAULT_ROUTES), film(chest()[:, ::-1].copy())
    site.process(first, beside(first, chest(0.6)), beside(first, chest()[:, :300], ViewPosition="LL"))
    ((draft,), (coded,)) = numbered(site, 9003), numbered(site, 9002)
    flagged = {label for _, label, _, outcome in groups_of(coded) if outcome == "FLAGGED"}
    (mark, *findings), (impression, *_) = sections(draft)["Findings"], sections(draft)["Impressions"]
    assert [len(sentences(item)) for item in findings] == [1] * len(findings)
    assert findings[-1].startswith("Not flagged: ")
    assert meaning(" ".join(findings)).asserted == meaning(impression).asserted == flagged != set()
    assert mark.startswith("UNVERIFIED MACHINE DRAFT")
    assert (draft.SOPClassUID, draft.CompletionFlag) == (uid.BasicTextSRStorage, "PARTIAL")
    said = text_of(draft)
    assert "composed from labels, not from radiologists' reports. It reads the frontal view only." in said
    assert not any(word in said.lower() for word in ("edema", "fibrosis", "hernia", "normal", "absent"))
    record = next(event for event in site.events("result") if event["model"] == "chest-report")
    digests = [readers(model).bundle.digest for model in ("chest-report", "chest")]
    assert [record["bundle"]["sha256"], record["classifier"]["bundle"]["sha256"]] == digests
    assert [equipment.SoftwareVersions[-1] for equipment in draft.ContributingEquipmentSequence] == digests
    assert not any(word in said for word in (*digests, "BLEU"))
    assert_valid(saved(draft, tmp_path))
    assert site.problems() == []


def test_a_draft_follows_the_classifier_that_the_study_was_routed_to(make_site, altered):
    routes = [
        {"name": "usual", "model": "chest", "tags": {"StationName": "WARD"}},
        {"name": "other", "model": altered(hernia=0.0)},
        *DRAFT_ONLY,
    ]
    site = make_site(routes=routes)
    site.process(film())
    assert meaning(sections(*numbered(site, 9003))["Findings"][1]).asserted == {"hernia"}
    classifier, draft = site.jobs()
    assert draft["classifier"] == classifier["bundle"]


def test_with_nothing_flagged_the_draft_rules_nothing_out(make_site, altered):
    site = make_site(routes=[{"name": "blind", "model": altered(mass=1.0)}, *DRAFT_ONLY])
    site.process(film())
    assert sections(*numbered(site, 9003))["Findings"][1] == "Nothing is flagged, which does not rule out disease."


def test_a_draft_names_the_side_that_the_classifier_measured(make_site, altered):
    site = make_site(routes=[{"name": "keen", "model": altered(pneumonia=0.0)}, *DRAFT_ONLY])
    site.process(film())
    side = re.search(r"Pneumonia \((left|right)\)", text_of(*numbered(site, 9001)))[1]
    assert sections(*numbered(site, 9003))["Findings"][1] == f"Possible {side} pneumonia."


def test_a_sites_older_bundle_says_only_what_the_classifier_confirms(make_site, readers, tmp_path):
    """Release 0.1.0 kept any common sentence in a bundle. The writer is made to say as much as the rule lets it."""
    folder = shutil.copytree(readers("chest-report").bundle.folder, tmp_path / "older")
    manifest = json.loads((folder / MANIFEST).read_text())
    unsafe = ["Displaced right rib fracture", "No pneumothorax, small left effusion", "No mass"]
    manifest |= {"sentences": [*unsafe, "No cardiomegaly"], "decoding": {"word_bonus": 100}}
    (folder / MANIFEST).write_text(json.dumps(manifest))
    site = make_site(routes=[{"name": "older", "model": str(folder)}])
    site.process(film())
    assert re.fullmatch(r"No cardiomegaly\.( Possible \w+\.)+", site.events("result")[0]["draft"])


def test_if_the_classifier_declines_so_does_the_draft(make_site):
    site = make_site(routes=DRAFT_ONLY)
    leg = dcmread(LEG)
    del leg.AcquisitionDate  # By which it is a child's.
    site.process(leg)
    assert site.statuses() == ["declined"]
    assert "NOT READ (declined): it does not look like a frontal chest film" in text_of(*site.delivered())


def test_with_no_draft_that_passes_the_findings_go_out_with_the_cause(make_site, monkeypatch, tmp_path):
    monkeypatch.setattr(drafter_module.Rule, "text", lambda *_: "There is a large hernia.")
    site = make_site(routes=DRAFT_ONLY)
    site.process(dcmread(RG1))
    (document,) = site.delivered()
    assert "NO DRAFT, so these are the classifier's findings alone: the best draft is at odds" in text_of(document)
    assert "Mass: FLAGGED" in text_of(document)
    assert "large hernia" not in text_of(document)
    assert site.events("result")[0]["draft"] is None
    assert_valid(saved(document, tmp_path))


def test_a_late_lateral_changes_nothing_and_new_pixels_replace_the_draft(make_site):
    site, first = make_site(routes=DRAFT_ONLY), film()
    for item in (first, beside(first, chest()[:, :300], ViewPosition="LL"), again(first, chest(0.8))):
        site.process(item)
    assert site.statuses() == ["done", "unchanged", "done"]
    assert "replaces an earlier one" in text_of(site.delivered()[1])


def test_the_audit_covers_the_classifier_behind_a_draft(make_site, reader):
    site = make_site(routes=DRAFT_ONLY)
    site.process(film())
    (site.folder.root / "bundles" / reader.bundle.digest / "weights.safetensors").write_bytes(b"other")
    assert "is not the file that its manifest names" in site.problems()[0]


def test_a_draft_waits_for_the_classifier_and_takes_its_recorded_scores(make_site, monkeypatch):
    site = make_site(routes=[{**DRAFT_ONLY[0], "priority": 0}, {"name": "chest", "model": "chest"}])
    site.receive(film())
    site.scheduler.tick()
    site.runner.run_next()
    with monkeypatch.context() as other_machine:
        other_machine.delattr(Classifier, "read")
        site.work()
    classified, drafted = site.events("result")
    assert (drafted["model"], drafted["images"]) == ("chest-report", classified["images"])
    assert [row["verdict"] for row in site.replay()] == ["identical"] * 2


def test_a_draft_may_not_deny_what_a_pruned_image_had_flagged(make_site, altered, monkeypatch):
    site, asked, draft = make_site(routes=DRAFT_ONLY), [], drafter_module.ReportDrafter.draft
    site.process(first := film())
    site.prune()
    site.restart(routes=[{"name": "blind", "model": altered(mass=1.0), "tags": {"Modality": "none"}}, *DRAFT_ONLY])
    monkeypatch.setattr(drafter_module.ReportDrafter, "draft", lambda *given: asked.append(given[2]) or draft(*given))
    monkeypatch.setattr("models.bundle.manifest.Label.lists", lambda *_: False)  # No finding is borderline.
    site.process(beside(first, chest(1.1)))
    (flags,) = asked
    assert (flags["mass"], flags["effusion"]) == (None, False)
