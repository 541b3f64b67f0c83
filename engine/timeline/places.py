"""The ward and bed that a stay's references to locations stand for."""

from collections import defaultdict

from wardwatch.engine.records import Location
from wardwatch.engine.timeline.periods import Period
from wardwatch.engine.timeline.versions import latest


class Locations:
    """Every version of every location that has been received."""

    def __init__(self) -> None:
        self._versions: defaultdict[str, set[Location]] = defaultdict(set)

    def add(self, location: Location) -> None:
        self._versions[location.id].add(location)

    def ward_and_bed(self, period: Period) -> tuple[str, str]:
        """Return a stay's ward and bed. Where its locations are not known, they are as the stay itself names them."""
        chains = sorted(map(self._chain, period.places), key=len, reverse=True)
        known = {each.id: each for chain in chains for each in chain}
        if not known:
            return period.ward, period.bed
        names: dict[str, str] = {}
        for location in known.values():
            names.setdefault(location.kind, location.name or location.id)
        # The stay may have had only an id to go by, and that id is now known to be something else.
        own_ward = "" if period.ward in known else period.ward
        own_bed = "" if set(period.bed.split()) <= known.keys() else period.bed
        if "ward" not in names:
            # Locations that do not say what they are can only be told apart by which is part of which.
            lacking = [kind for kind in ("bed", "room") if kind not in names]
            untyped = [each.name or each.id for each in chains[0] if not each.kind][: len(lacking) + 1]
            if untyped and (len(untyped) > 1 or not own_ward):
                names["ward"] = untyped.pop()
            names |= zip(lacking, (name for name in untyped if name != own_ward), strict=False)
        bed = " ".join(names[kind] for kind in ("room", "bed") if kind in names)
        return names.get("ward", own_ward), bed if "bed" in names or not own_bed else own_bed

    def _chain(self, name: str) -> list[Location]:
        """Return a location and those that it is part of, from the inside out."""
        chain: list[Location] = []
        while name in self._versions and all(each.id != name for each in chain):
            chain.append(max(latest(self._versions[name]), key=repr))
            name = chain[-1].part_of
        return chain
