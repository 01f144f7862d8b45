"""Whether one domain's new model may replace its champion."""

from collections.abc import Iterator

from uvr_core.evaluation.results import Change, Decision, Estimate
from uvr_core.evaluation.settings import GateSettings

Mrrs = dict[str, dict[str, Estimate]]  # by scorer and segment

MIN_RANKED_SHARE = 0.95
MAX_OUTSIDE_SHARE = 0.5


def decide(
    mrr: Mrrs,
    against_champion: dict[str, Change],
    settings: GateSettings,
    *,
    all_finite: bool = True,
    same_balance: bool = True,
    outside_slate: int = 0,
    metric: str = "MRR",
) -> Decision:
    """`same_balance` is false when the trial weights were changed on purpose, so that some loss is intended."""
    blocks = [] if all_finite else ["the ranker gave a score that is not a finite number"]
    warnings: list[str] = []
    if outside_slate:
        share = outside_slate / (outside_slate + (mrr["ranker"]["all"].sessions if "ranker" in mrr else 0))
        (blocks if share > MAX_OUTSIDE_SHARE else warnings).append(
            f"{outside_slate:,} test purchases ({share:.1%}) are left out, since their store was not a candidate: "
            "check delivery_radius_km, opening_hours, opened_at and closed_at"
        )
    trials = mrr.get("ranker", {}).get("new")
    sessions = trials.sessions if trials else 0
    if sessions < settings.min_trial_sessions:
        blocks.append(f"the test window has {sessions} trial sessions, and {settings.min_trial_sessions} are needed")
    else:
        blocks += [*_paper_rule(mrr, metric), *_anchor_rule(mrr, settings, metric)]
        if same_balance:
            blocks += _champion_rule(against_champion, settings, metric)
        else:
            warnings.append("the trial weights differ from the champion's, so a loss against it does not block")
        warnings += _reorder_warning(mrr, metric)
    return Decision(blocks=blocks, warnings=warnings)


def _paper_rule(mrr: Mrrs, metric: str) -> Iterator[str]:
    """Section 4.5."""
    ranker, benchmark = mrr["ranker"]["new"], mrr["benchmark"]["new"]
    if not ranker.low > benchmark.mrr:
        yield (
            f"trial {metric} {ranker.mrr:.3f} has a lower bound of {ranker.low:.3f}, "
            f"which does not exceed the benchmark's {benchmark.mrr:.3f}"
        )


def _anchor_rule(mrr: Mrrs, settings: GateSettings, metric: str) -> Iterator[str]:
    """A reference that does not move with the champion, so that small daily losses cannot add up."""
    anchor = anchor_of(mrr)
    own, other = mrr["ranker"]["all"].mrr, mrr[anchor]["all"].mrr
    if settings.max_anchor_loss is not None and own < other * (1 - settings.max_anchor_loss):
        yield (
            f"overall {metric} {own:.3f} is {1 - own / other:.0%} under the {anchor} {metric} of {other:.3f}, "
            f"and at most {settings.max_anchor_loss:.0%} is allowed"
        )


def _champion_rule(against_champion: dict[str, Change], settings: GateSettings, metric: str) -> Iterator[str]:
    for segment, name in (("all", "overall"), ("new", "trial")):
        change, limit = against_champion.get(segment), settings.max_champion_loss
        if change and limit is not None and change.high < -limit:
            yield (
                f"{name} {metric} is {-change.relative:.1%} under the champion's (95% interval {-change.high:.1%} to "
                f"{-change.low:.1%}), and at most {limit:.0%} is allowed"
            )


def _reorder_warning(mrr: Mrrs, metric: str) -> Iterator[str]:
    anchor = anchor_of(mrr)
    own, other = mrr["ranker"].get("rec"), mrr[anchor].get("rec")
    if own and other and own.mrr < other.mrr:
        loss = 1 - own.mrr / other.mrr
        yield f"reorder {metric} {own.mrr:.3f} is {loss:.1%} under the {anchor} {metric} of {other.mrr:.3f}"


def anchor_of(mrr: Mrrs) -> str:
    """Production, if it ranked nearly all the sessions: its mean over a few of them says nothing of the rest."""
    ranked = mrr["production"]["all"].sessions / mrr["ranker"]["all"].sessions if "production" in mrr else 0
    return "production" if ranked >= MIN_RANKED_SHARE else "benchmark"
