"""An optional stage: trains and judges the one model that ranks every tag collection."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from uvr_core.data.histories import Histories, HistoryLag
from uvr_core.data.sessions import between
from uvr_core.evaluation.results import Decision, DomainEvaluation, RankerSummary
from uvr_core.features.catalogue import catalogue_at
from uvr_core.features.replay import Replay
from uvr_core.home import home
from uvr_core.progress import progress_bar
from uvr_core.registry.bundle import Bundle
from uvr_core.sequences.vocabulary import Vocabulary
from uvr_core.stages.extract import Extract
from uvr_core.stages.rankers import bundle_folder, bundle_manifest, read_summary, write_summary
from uvr_core.terms import COLLECTIONS, DOMAINS
from uvr_core.two_tower.encoder import embed
from uvr_core.two_tower.examples import Examples, gather
from uvr_core.two_tower.inputs import Layout, Shelf
from uvr_core.two_tower.judge import CollectionJudge
from uvr_core.two_tower.lexicon import Lexicon
from uvr_core.two_tower.model import FUNNEL
from uvr_core.two_tower.placing import Placing
from uvr_core.two_tower.scorer import CollectionScorer
from uvr_core.two_tower.sessions import collection_batches, collection_sessions, draws
from uvr_core.two_tower.trained import MATCH, Towers
from uvr_core.two_tower.training import fit_towers, importance


def train_collections(extract: Extract, out: Path) -> None:
    """Leaves a bundle among the rankers', unless there is nothing to learn from, which the gate reports."""
    if not extract.logs.stores["tags"].list.len().sum():
        return
    lexicon = lexicon_of(extract)
    if not (fitted := fit(extract, lexicon, training_sessions(extract, sessions_of(extract, lexicon)))):
        return
    towers, summary = fitted
    # A user without orders has only untried stores, so no weight on cold starts could move one.
    balance = {"trial_weight": towers.placing.trial_weight, "cold_start_weight": 1.0}
    manifest = bundle_manifest(extract, COLLECTIONS, towers.features).model_copy(update=balance)
    bundle = Bundle(bundle_folder(out, COLLECTIONS), manifest)
    towers.save(bundle.towers)
    Bundle.seal(bundle.folder, manifest)
    write_summary(out, COLLECTIONS, summary)


def judge_collections(
    extract: Extract, rankers: Path, champion: Bundle | None, replay: Replay, histories: dict[HistoryLag, Histories]
) -> DomainEvaluation:
    if not (summary := read_summary(rankers, COLLECTIONS)):
        reason = "no model was trained: the stage failed, or no purchase had a tag and another candidate beside it"
        return DomainEvaluation(domain=COLLECTIONS, decision=Decision(blocks=[reason], warnings=[]))
    model = CollectionScorer(Bundle.open(bundle_folder(rankers, COLLECTIONS)), with_chances=True)
    sessions, windows = sessions_of(extract, model.towers.lexicon), extract.windows
    rival = CollectionScorer(champion) if champion else None
    judge = CollectionJudge(model, rival, histories, training_sessions(extract, sessions))
    description = f"{extract.logs.manifest.country}: evaluating collections"
    for logged in collection_batches(replay, between(sessions, windows.test_start, windows.end), description):
        judge.add(logged)
    return judge.verdict(extract.config.gate, summary)


def lexicon_of(extract: Extract) -> Lexicon:
    logs, encoder = extract.logs, extract.config.collections.encoder
    return Lexicon.of(logs.stores, partial(embed, encoder=encoder, cache=home() / "embeddings" / logs.manifest.country))


def sessions_of(extract: Extract, lexicon: Lexicon) -> pl.DataFrame:
    """The collection sessions of the run's domains and windows."""
    windows = extract.windows
    sessions = between(collection_sessions(extract.logs, extract.config, lexicon), windows.train_start, windows.end)
    return sessions.filter(pl.col("domain").is_in([DOMAINS.index(domain) for domain in windows.domains]))


def training_sessions(extract: Extract, sessions: pl.DataFrame) -> pl.DataFrame:
    """Those before the test window, less the held-out users and tags, and thinned at random to the cap."""
    logs, seed, settings = extract.logs, extract.config.seed, extract.config.collections
    sessions = between(sessions, extract.windows.train_start, extract.windows.test_start)
    sessions = sessions.filter(
        draws(logs.users["user_id"].gather(sessions["user"]), f"user {seed}") >= settings.held_out_users,
        ~pl.col("tag").is_in(settings.held_out_tags),
        (pl.col("purchased") >= 0) | (settings.signals == "funnel"),
    )
    return sessions.filter(np.random.default_rng(seed).permutation(len(sessions)) < settings.max_sessions)


def fit(extract: Extract, lexicon: Lexicon, sessions: pl.DataFrame) -> tuple[Towers, RankerSummary] | None:
    """None if no session had a choice to learn from."""
    logs, config, settings = extract.logs, extract.config, extract.config.collections
    if sessions.is_empty():
        return None
    country, layout = logs.manifest.country, Layout.of(logs.manifest, config)
    stores = catalogue_at(logs, logs.clock.midnight(extract.windows.test_start), config.delivery_radius_km).table
    vocabulary = Vocabulary(np.unique(stores.store_id[~np.isnan(stores.lat)]))

    replay = Replay(logs, config.history_lag, config.delivery_radius_km)
    batches = collection_batches(replay, sessions, f"{country}: replaying collections")
    shelve = partial(Shelf, layout=layout, lexicon=lexicon, vocabulary=vocabulary)
    parts, outside_slate = gather(batches, shelve, settings.negatives, np.random.default_rng(config.seed))
    if not parts:
        return None
    examples = Examples.joined(parts)
    parts.clear()
    if settings.signals == "orders":
        examples.labels[:, 1:] = np.nan
    steps = [step for step, labels in zip(FUNNEL, examples.labels.T, strict=True) if not np.isnan(labels).all()]
    with progress_bar(f"{country}: training the towers", settings.epochs) as advance:
        model, curve = fit_towers(examples, len(vocabulary), settings, config.seed, advance)
    trial_weight = settings.trial_weight or config.ranker.trial_weight
    placing = Placing(trial_weight=trial_weight, specialist_first=settings.specialist_first)
    return Towers(model, layout, lexicon, vocabulary, steps, placing), RankerSummary(
        trees=0,
        train_sessions=len(examples),
        train_rows=len(examples.labels),
        validation_sessions=0,
        outside_slate=outside_slate,
        validation_metric="loss",
        validation_curve=curve,
        importance=dict(zip([*layout.pair_features, MATCH], importance(model, examples), strict=True)),
    )
