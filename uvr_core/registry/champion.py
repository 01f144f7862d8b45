"""Every move of the `champion` alias. Each holds the country's lock, and is one write to those who read it."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from uvr_core.errors import UvrError
from uvr_core.registry.audit import GATE, Action, Entry, audited, operator
from uvr_core.registry.lock import country_lock
from uvr_core.registry.models import CHAMPION, NOT_JUDGED, PIN, Registry, Version, model_name
from uvr_core.terms import Scope

_GATE_DOUBTS = {"blocked": "was blocked by the gate", NOT_JUDGED: "was never judged"}


class ChampionChanged(UvrError):
    """The champion is no longer the one that a decision rested on."""


class NothingToUndo(UvrError):
    """There is no former champion to return to, or no pin to lift."""


@dataclass(frozen=True)
class Standing:
    """A model's versions, champion and pin at one moment."""

    versions: dict[int, Version]
    champion: int | None
    pin: str | None

    def supersedes(self, version: Version, started_at: float) -> bool:
        """Whether the champion is of a later day, or of the same day and a run that began later."""
        if self.champion in (None, version.number):
            return False
        champion = self.versions[self.champion]
        return (champion.as_of, champion.chosen_at) > (version.as_of, started_at)

    def obstacle(self, version: Version, started_at: float) -> str | None:
        """Why a version stays out, though it passed the gate."""
        if self.pin:
            return f"version {self.champion} is pinned ({self.pin})"
        if self.versions[version.number].rolled_back:
            return "it was rolled back"
        if self.supersedes(version, started_at):
            return f"the champion, version {self.champion}, is newer"
        return None


class Champion:
    """The champion of one country and domain."""

    def __init__(self, registry: Registry, country: str, domain: Scope) -> None:
        self._registry, self._tracking = registry, registry.tracking
        self._country, self._domain = country, domain
        self.name = model_name(country, domain)

    def standing(self) -> Standing:
        champion, pin = self._registry.champion_and_pin(self._country, self._domain)
        return Standing(self._registry.versions(self._country, self._domain), champion, pin)

    def tag(self, version: int, **tags: object) -> None:
        with self._tracking.reach() as client:
            for name, value in tags.items():
                client.set_model_version_tag(self.name, str(version), name, str(value))

    def offer(self, version: Version, judged_against: int | None, started_at: float) -> str | None:
        """Promotes a version that passed the gate, or says why not. ChampionChanged calls for a new verdict."""
        with country_lock(self._tracking, self._country) as require_held:
            now = self.standing()
            if now.champion == version.number:
                self._renew(now, started_at)
                return None
            if obstacle := now.obstacle(version, started_at):
                return obstacle
            self._require(now, judged_against)
            entry = Entry(action="promote", by=GATE, before=now.champion, after=version.number, reason="passed")
            with audited(self._tracking, self.name, entry):
                self.tag(version.number, replaced=now.champion, chosen_at=started_at)
                self._move(version.number, require_held)
        return None

    def promote(self, number: int | None, reason: str, force: bool) -> Entry:
        """Makes a version, by default the latest, the champion on an operator's word. A pin stays, and now holds it."""
        seen = self.standing()
        version = self._whole(seen, number or max(seen.versions, default=None))
        if version.number == seen.champion:
            raise UvrError(f"{self.name} version {version.number} is the champion already.")
        doubt = "was rolled back" if version.rolled_back else _GATE_DOUBTS.get(version.gate)
        if doubt and not force:
            raise UvrError(f"{self.name} version {version.number} {doubt}. Add --force to promote it all the same.")
        action: Action = "force" if doubt else "promote"
        entry = Entry(action=action, by=operator(), before=seen.champion, after=version.number, reason=reason)
        with country_lock(self._tracking, self._country) as require_held:
            self._require(self.standing(), seen.champion, version)
            with audited(self._tracking, self.name, entry):
                self.tag(version.number, replaced=seen.champion, chosen_at=time.time(), rolled_back="false")
                self._move(version.number, require_held)
        return entry

    def roll_back(self, number: int | None, reason: str) -> Entry:
        """Returns to a former champion, by default the last, and pins it."""
        seen = self.standing()
        if seen.champion is None:
            raise NothingToUndo(f"{self.name} has no champion to roll back.")
        number = number or seen.versions[seen.champion].replaced
        if number is None:
            raise NothingToUndo(f"{self.name} had no champion before version {seen.champion}.")
        target = self._whole(seen, number)
        if number == seen.champion or not target.chosen_at:
            raise UvrError(f"{self.name} version {number} is not a former champion. See `uvr status --history`.")
        entry = Entry(action="rollback", by=operator(), before=seen.champion, after=number, reason=reason)
        with country_lock(self._tracking, self._country) as require_held, self._tracking.reach() as client:
            self._require(self.standing(), seen.champion, target)
            with audited(self._tracking, self.name, entry):
                # The pin comes first: were the process to die after the move, the next run would undo it.
                client.set_registered_model_tag(self.name, PIN, f"by {entry.by} on {entry.time:%Y-%m-%d}")
                self.tag(seen.champion, rolled_back="true")
                self.tag(number, rolled_back="false")
                self._move(number, require_held)
        return entry

    def release(self, reason: str) -> Entry:
        """Lifts the pin, so that the next version to pass the gate goes live."""
        if not self.standing().pin:
            raise NothingToUndo(f"{self.name} is not pinned.")
        with country_lock(self._tracking, self._country), self._tracking.reach() as client:
            champion = self.standing().champion
            entry = Entry(action="release", by=operator(), before=champion, after=champion, reason=reason)
            with audited(self._tracking, self.name, entry):
                client.delete_registered_model_tag(self.name, PIN)
        return entry

    def _renew(self, now: Standing, started_at: float) -> None:
        """A rerun chose the champion again, so a slower run that began before it may not replace it."""
        if now.champion and started_at > now.versions[now.champion].chosen_at:
            self.tag(now.champion, chosen_at=started_at)

    def _whole(self, seen: Standing, number: int | None) -> Version:
        """The version, once its bundle has been fetched and checked."""
        if number is None or number not in seen.versions:
            known = ", ".join(map(str, seen.versions))
            raise UvrError(f"{self.name} has no " + (f"version {number}, only {known}." if known else "versions."))
        with tempfile.TemporaryDirectory(prefix="uvr-verify-") as folder:
            self._registry.download(self._country, self._domain, number, Path(folder))
        return seen.versions[number]

    def _require(self, now: Standing, champion: int | None, version: Version | None = None) -> None:
        if now.champion != champion or (version and version.number not in now.versions):
            raise ChampionChanged(f"{self.name} changed meanwhile: its champion is version {now.champion}. Try again.")

    def _move(self, number: int, require_held: Callable[[], None]) -> None:
        require_held()
        with self._tracking.reach() as client:
            client.set_registered_model_alias(self.name, CHAMPION, str(number))
