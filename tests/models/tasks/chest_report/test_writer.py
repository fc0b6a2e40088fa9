"""The network, beam search and the safety rule, at a toy size."""

import random
import re
from functools import cache
from itertools import product

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from models.bundle.draft_manifest import Decoding, WriterSizes
from models.tasks.chest.labels import FINDINGS
from models.tasks.chest_report.language.composed import NOTHING, TERMS, statement, statements
from models.tasks.chest_report.language.constraints import Rule, objection
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import END, Words, choose_words
from models.tasks.chest_report.writer.beam import search, search_with_bonuses
from models.tasks.chest_report.writer.network import Writer

LEARNED = ("The lungs are clear", "No pneumothorax", "No pulmonary edema", "The bones are intact")
VOCABULARY = choose_words([], (*LEARNED, NOTHING, *statements(TERMS)))
SWITCHES = list(product([False, True], repeat=3))


@cache
def writer(sa=True, mff=True, kfea=True):
    torch.manual_seed(0)
    sizes = WriterSizes(width=16, heads=2, layers=2, sa=sa, mff=mff, kfea=kfea, mu=0.2)
    return Writer(sizes, 6, len(VOCABULARY)).eval().requires_grad_(False)


def inputs(studies=3):
    generator = torch.Generator().manual_seed(1)
    return torch.randn(studies, 5, 6, generator=generator), torch.randint(30, (studies, 9), generator=generator)


@pytest.mark.parametrize("switches", SWITCHES)
def test_the_decoder_is_causal(switches):
    network, (grids, words) = writer(*switches), inputs()
    changed = torch.cat([words[:, :4], words[:, 4:] + 1], dim=1)
    before, after = (network(one, network.encode(grids)) for one in (words, changed))
    assert torch.equal(before[:, :4], after[:, :4])
    assert not torch.allclose(before[:, 4], after[:, 4], atol=1e-3)


@pytest.mark.parametrize("switches", SWITCHES)
def test_cached_and_uncached_decoding_agree(switches):
    network, (grids, words) = writer(*switches), inputs()
    whole, kept, order = network(words, network.encode(grids)), network.encode(grids), torch.tensor([2, 0, 0])
    start = network(words[:, :3], kept)
    kept = kept.select(order)
    steps = [network(word, kept) for word in words[order, 3:].split(1, dim=1)]
    assert torch.allclose(torch.cat([start[order], *steps], dim=1), whole[order], atol=1e-5)


@pytest.mark.parametrize("addition", ["stage_aware", "fusion", "key_features"])
def test_each_addition_takes_part_and_can_be_left_out(addition):
    network, (grids, words) = writer.__wrapped__().requires_grad_(True), inputs()
    network(words, network.encode(grids)).square().sum().backward()
    gradients = [tensor.grad.abs().sum() for name, tensor in network.named_parameters() if addition in name]
    assert min(gradients) > 0
    assert not any(addition in name for name, _ in writer(False, False, False).named_parameters())


def test_a_draft_does_not_depend_on_its_batch():
    grids, _ = inputs(4)
    rules = [Rule(Words(VOCABULARY), LEARNED, {name: True, "pneumothorax": False}) for name in list(FINDINGS)[:4]]
    together = search(writer(), grids, rules)
    assert together == [search(writer(), grid[None], [rule])[0] for grid, rule in zip(grids, rules, strict=True)]
    assert len(set(map(tuple, together))) == 4


def test_a_word_bonus_lengthens_drafts_and_one_search_serves_all_bonuses():
    grids, bonuses = inputs()[0], [0, 2.5, 6]
    together = search_with_bonuses(writer(), grids, bonuses, None)
    assert together == [search(writer(), grids, decoding=Decoding(word_bonus=bonus)) for bonus in bonuses]
    assert all(len(short) < len(long) for short, long in zip(together[0], together[-1], strict=True))


def test_a_draft_can_be_kept_from_repeating_itself():
    def repeats(no_repeats):
        (draft,) = search(writer(), inputs(1)[0], decoding=Decoding(word_bonus=6, no_repeats=no_repeats))
        grams = [tuple(draft[start : start + 3]) for start in range(len(draft) - 2)]
        return len(grams) - len(set(grams))

    assert repeats(3) == 0 < repeats(None)


def test_a_draft_has_a_reports_order_and_the_sides_that_it_is_given():
    flags = dict.fromkeys(["pneumothorax", "effusion", "mass", "cardiomegaly"], True)
    rule = Rule(Words(VOCABULARY), LEARNED, flags, {"effusion": "right"})
    assert rule.text(search(writer(), inputs(1)[0], [rule])[0]) == (
        "Possible cardiomegaly. Possible mass. Possible right pleural effusion. Possible pneumothorax."
    )


FLAGS = st.fixed_dictionaries(dict.fromkeys(FINDINGS, st.sampled_from([True, False, False, None])))


@settings(max_examples=10)
@given(FLAGS)
def test_under_the_rule_even_random_weights_agree_with_the_classifier(flags):
    rule = Rule(Words(VOCABULARY), LEARNED, flags)
    assert_agrees(rule.text(search(writer(), inputs(1)[0], [rule])[0]), flags)


@given(FLAGS, st.randoms(use_true_random=False))
@example(dict.fromkeys(FINDINGS, False), random.Random(0))
def test_no_path_through_the_rule_is_at_odds_however_much_it_says(flags, rng):
    rule, written = Rule(Words(VOCABULARY), LEARNED, flags), []
    while choices := sorted(set(rule.allowed(written)) - {VOCABULARY.index(END)}):
        written.append(rng.choice(choices))
    assert len(written) <= rule.max_tokens
    assert_agrees(rule.text(written), flags)
    assert flags["pneumothorax"] is not False or re.search("No pneumothorax|lungs are clear", rule.text(written))
    assert "bones" not in rule.text(written)


def assert_agrees(text, flags):
    assert [name for name in FINDINGS if text.count(f"{statement(name)}.") != bool(flags[name])] == []
    assert (NOTHING in text) == (not any(flags.values()))
    assert "No pulmonary edema" not in text or flags["edema"] is False
    assert "lungs are clear" not in text or flags["edema"] is flags["mass"] is False
    assert objection(meaning(text), flags) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("The bones are intact.", "it leaves out mass"),
        ("A mass. A nodule.", "it asserts nodule"),
        ("A mass and edema.", "it asserts edema"),
        ("A mass. No edema.", "it denies edema"),
        ("A mass. No mass.", "it denies mass"),
        ("A mass. No nodule.", None),
    ],
)
def test_objections(text, cause):
    assert objection(meaning(text), {"mass": True, "nodule": False, "edema": None}) == cause
