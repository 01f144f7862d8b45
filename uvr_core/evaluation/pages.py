"""What the run report and the fleet overview share: their templates, and how they state a figure."""

import math
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from uvr_core.evaluation.gate import anchor_of
from uvr_core.evaluation.results import DomainEvaluation


def render(template: str, **context: object) -> str:
    return _environment().get_template(template).render(context)


def baseline(domain: DomainEvaluation) -> str:
    """The scorer that uplifts are stated against."""
    return anchor_of(domain.mrr)


def uplift(domain: DomainEvaluation, scorer: str, segment: str) -> float | None:
    """The scorer's MRR relative to the baseline's: 0.1 is 10% better."""
    own, other = (domain.mrr.get(name, {}).get(segment) for name in (scorer, baseline(domain)))
    return own.mrr / other.mrr - 1 if own and other and other.mrr else None


def _signed(share: float | None) -> str:
    if share is None or not math.isfinite(share):
        return "\N{EN DASH}"
    return f"{share:+z.1%}".replace("-", "\N{MINUS SIGN}")


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("uvr_core.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(baseline=baseline, uplift=uplift)
    environment.filters.update(
        signed=_signed,
        duration=_duration,
        mrr="{:.3f}".format,
        percent="{:.1%}".format,
        thousands="{:,}".format,
        tick="{:,.10g}".format,
    )
    return environment
