"""After any sequence of actions on a study, nothing claims more than is so.

The test keeps its own account of the truth, from what it did and from the released pixels.
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field

import pytest
from fakes import FakeModels, near, read_video
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from release.signing import checksums_pass, claims, report, summary
from review.test_study import make_batch
from reviewing import Reviewer, blind

CASES = "ab"
any_case, either = st.sampled_from([0, 1]), st.booleans()


@dataclass
class Truth:
    zones: dict = field(default_factory=dict)  # each active zone's column, by its edit
    undoable: list = field(default_factory=list)  # edits' ids
    missed: int = 0
    may_be_signed: bool = False  # it was signed, and nothing has happened that must end that
    must_be_signed: bool = False  # it was signed, and nothing has happened that may end that


class Study(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.out, self.work = folder / "out", folder / "out.work"
        self.verifier, self.truths = blind, [Truth(), Truth()]
        self.page = Reviewer(self.work, lambda: self.verifier(), "Ann")
        self.columns = iter(range(0, 320, 8))

    def choose(self, case):
        self.page.recording = case
        return self.truths[case]

    def end(self, truth, surely=True):
        truth.may_be_signed &= not surely
        for one in self.truths:  # their sign-offs may have quoted this one's sample
            one.must_be_signed = False

    @initialize(frames=st.integers(0, 4))
    def start_signed(self, frames):
        for _ in range(frames):
            self.sample(missed=False)
        self.accept_doubts(0)
        self.sign([0, 1], accept_open=True, prepare=False)
        assert all(truth.must_be_signed for truth in self.truths)

    @rule(case=any_case)
    def add_zone(self, case):
        truth, column = self.choose(case), next(self.columns)
        edit = self.page.do("zone", box=[column, 160, column + 8, 180]).id
        truth.zones[edit] = column
        truth.undoable.append(edit)
        truth.may_be_signed = truth.must_be_signed = False

    @rule(case=any_case, first=either)
    def take_back(self, case, first):
        if (truth := self.choose(case)).undoable:
            edit = truth.undoable.pop(0 if first else -1)
            try:
                self.page.post("/undo", edit=edit)
            except PermissionError:
                self.page.do("revoke", edit=edit)
            self.end(truth, surely=truth.zones.pop(edit, None) is not None)

    @rule(case=any_case)
    def accept_doubts(self, case):
        truth = self.choose(case)
        for doubt in self.page.get()["doubts"]:
            with suppress(PermissionError):  # a face that has not been covered
                if doubt["open"]:
                    truth.undoable.append(self.page.do("accept", doubt=doubt["id"]).id)

    @rule(missed=either)
    def sample(self, missed):
        truth = self.truths[self.page.sample(missed)["recording"]]
        if missed:
            truth.missed += 1
            self.end(truth)

    @rule(case=any_case)
    def render(self, case):
        self.choose(case)
        self.page.job("render")

    @rule(case=any_case)
    def verify_and_find_heads(self, case):
        truth, self.verifier = self.choose(case), FakeModels
        self.end(truth, surely=self.page.job("verify", "Render again")["blocking"] > 0)
        self.verifier = blind

    @rule(case=any_case)
    def damage_a_file_and_verify(self, case):
        truth, video = self.choose(case), self.out / CASES[case] / "cam.mp4"
        intact = video.read_bytes()
        video.write_bytes(intact + b"0")
        assert self.page.job("verify", "Render again")["verify"] != "passed"
        video.write_bytes(intact)
        truth.may_be_signed = truth.must_be_signed = False

    @rule(cases=st.sampled_from([[0], [1], [0, 1], [0, 1]]), accept_open=either, prepare=either)
    def sign(self, cases, accept_open, prepare):
        if prepare:
            self.page.job("/api/render")
            self.page.job("/api/verify")
        self.choose(cases[0])
        with suppress(PermissionError):
            path = "/api/release" if cases[1:] else "/release"
            self.page.post(path, by="Ann", accept_open=accept_open)
            for case in cases:
                truth = self.choose(case)
                assert accept_open or not any(d["open"] for d in self.page.get()["doubts"])
                truth.may_be_signed = truth.must_be_signed = True

    @invariant()
    def nothing_claims_more_than_is_so(self):
        # The files first, since a request might mend them.
        on_disk = [claims(self.out / name, self.work / name) for name in CASES]
        rows, study = summary(self.work), self.work / "report.html"
        signed = [said[0] for said in on_disk]
        if study.exists():
            assert study.read_text().count("Signed off by") == sum(signed)
        for case, name in enumerate(CASES):
            truth, shown = self.choose(case), self.page.get()
            left = sum(doubt["open"] for doubt in shown["doubts"])
            others = [rows[name]["signed off"] == "yes", bool(shown["status"]["signed_by"])]
            assert set(on_disk[case] + others) == {signed[case]}
            assert truth.must_be_signed <= signed[case] <= truth.may_be_signed
            assert (
                report(self.out / name)["doubts"]["open"] >= left == int(rows[name]["open doubts"])
            )
            assert shown["sample"]["missed"] == truth.missed
            if shown["status"]["render"] == "current":
                fill = near(read_video(self.out / name / "cam.mp4")[1][0], (255, 0, 255))[170]
                assert [x for x in range(0, 320, 8) if fill[x + 4]] == sorted(truth.zones.values())
            if signed[case]:
                self.check_sign_off(name, shown, left)

    def check_sign_off(self, name, shown, left):
        stated, status = report(self.out / name)["sign_off"], shown["status"]
        assert (status["render"], status["verify"], status["blocking"]) == ("current", "passed", 0)
        assert (checksums_pass(self.out / name), stated["open_doubts"] >= left) == (True, True)
        if sample := stated["sample"]:
            now = self.page.queue()["sample"] if sample["recordings"] > 1 else shown["sample"]
            assert now["bound"] <= sample["bound"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    make_batch(folder := tmp_path_factory.mktemp("made"))
    Reviewer(folder / "out.work", blind).job("/api/verify")
    return folder.rename(f"{folder}-moved")


@pytest.mark.slow
@pytest.mark.parametrize("frames", [0, 3])
def test_each_action_on_a_study_that_was_just_signed(made, tmp_path, frames):
    """A few random sequences would pass some of these by."""
    study = Study(shutil.copytree(made, tmp_path / "copy"))
    study.start_signed(frames)
    for action, *arguments in [
        (study.render, 0), *[(study.sample, False)] * bool(frames), (study.accept_doubts, 1),
        (study.take_back, 0, True), (study.damage_a_file_and_verify, 1), (study.add_zone, 0),
        (study.take_back, 0, False), (study.sample, True),
    ]:  # fmt: skip
        study.sign([0, 1], accept_open=True, prepare=True)
        assert all(truth.must_be_signed for truth in study.truths)
        action(*arguments)
        study.nothing_claims_more_than_is_so()


@pytest.mark.slow
def test_no_sequence_of_actions_makes_anything_claim_too_much(made, tmp_path):
    numbers = iter(range(10**6))
    run_state_machine_as_test(
        lambda: Study(shutil.copytree(made, tmp_path / str(next(numbers)))),
        settings=settings(
            max_examples=14, stateful_step_count=8, suppress_health_check=list(HealthCheck)
        ),
    )
