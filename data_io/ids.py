"""Ids as text: their suffixes, their order, TCGA barcodes, and how a table's ids find their files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

_SLIDE_SUFFIXES = "svs|ndpi|mrxs|scn|vsi|vms|vmu|bif|czi|dcm|isyntax|svslide|qptiff"
SLIDE_SUFFIXES = tuple(f".{suffix}" for suffix in _SLIDE_SUFFIXES.split("|"))
_SLIDE_FILE = re.compile(rf"\.({_SLIDE_SUFFIXES})$", re.IGNORECASE)
_KNOWN_SUFFIXES = re.compile(
    rf"(?<=.)(\.({_SLIDE_SUFFIXES}|(ome\.)?tiff?|png|jpe?g|h5|hdf5|pth?|npy|csv))+$", re.IGNORECASE
)
_TCGA_BARCODE = re.compile(r"TCGA-[0-9A-Z]{2}-[0-9A-Z]{4}(?![0-9A-Z])")
_ABSOLUTE = re.compile(r"([A-Za-z]:)?/")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")
BY_PATIENT = "the patient in the file's name"


def clean_text(text: str) -> str:
    # macOS stores the accents of file names as separate characters.
    return unicodedata.normalize("NFC", text).strip()


def column_key(name: str) -> str:
    """`Slide ID`, `slide_id` and `SLIDE-ID` are one column."""
    return re.sub(r"[\W_]+", "", clean_text(name).casefold())


def patient_key(patient: str) -> str:
    """Ids with one key are one patient."""
    return whole_number(patient).casefold()


def bare_id(name: str) -> str:
    """A file name or table cell without its known suffixes. Other dots belong to the id."""
    return _KNOWN_SUFFIXES.sub("", clean_text(name))


def whole_number(text: str) -> str:
    """`1` for `1.0`, which is how pandas and spreadsheets write whole numbers in a column with gaps."""
    return found[1] if (found := _WHOLE_NUMBER.fullmatch(text)) else text


def natural_order(text: str) -> list[str | int]:
    """A sort key that ignores case and puts 2 before 10."""
    pieces = re.split(r"(\d+)", text.casefold())
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)] + [-1, text]


def tcga_patient(path: str) -> str | None:
    """From the barcode nearest to the end of the path: tiles often have it only in their folder's name."""
    return barcodes[-1] if (barcodes := _TCGA_BARCODE.findall(path.upper())) else None


def tcga_site(path: str) -> str | None:
    return patient.split("-")[1] if (patient := tcga_patient(path)) else None


@dataclass(frozen=True)
class Match:
    """The items that a table's id stands for. `rule` says how, if the id was not their full name."""

    ids: tuple[str, ...] = ()
    rule: str | None = None
    ambiguous: tuple[str, ...] = ()


class IdIndex:
    """Finds items by what a table calls them."""

    def __init__(self, paths: Mapping[str, str], patients: Mapping[str, str] | None = None) -> None:
        """`paths` gives each item's path below the source folder, without suffixes. `patients` replaces barcodes."""
        self.ids = list(paths)
        self._by_whole_path = {path: [item] for item, path in paths.items()}
        self._by_path: dict[str, list[str]] = defaultdict(list)
        self._by_first_part: dict[str, list[str]] = defaultdict(list)
        self._by_patient: dict[str | None, list[str]] = defaultdict(list)
        for item, path in paths.items():
            tails = _tails(path)
            for tail in tails:
                self._by_path[tail].append(item)
            self._by_first_part[tails[-1].partition(".")[0]].append(item)
            self._by_patient[(patients or {}).get(item) or tcga_patient(path)].append(item)

    def match(self, names: Iterable[str]) -> dict[str, Match]:
        """Match a whole column: an item that one row names in full is no other row's by a looser rule."""
        exact = {name: self.exact(name) for name in names}
        if not any(exact.values()):
            # Slides are never items, so their folders need not be those of their features.
            exact = {name: self.by_file_name(name) if _SLIDE_FILE.search(name) else [] for name in exact}
        taken = {item for found in exact.values() for item in found}
        return {name: _single(found) if found else self._loose(name, taken) for name, found in exact.items()}

    def exact(self, name: str) -> list[str]:
        """The items whose path ends with the name, or with whose path the name ends."""
        found = self._by_path.get(bare_id(name.replace("\\", "/"))) or self._by_path.get(whole_number(name))
        return found or _first_found(name, self._by_whole_path)

    def by_file_name(self, name: str) -> list[str]:
        """As `exact`, but the folders may differ."""
        return self.exact(name) or _first_found(name, self._by_path)

    def of_patient(self, patient: str) -> list[str]:
        return self._by_patient.get(whole_number(patient), [])

    def _loose(self, name: str, taken: set[str]) -> Match:
        if (found := self._by_first_part.get(bare_id(name))) and name and not taken.issuperset(found):
            return _single(found, "the part of the file name before its first dot")
        if found := [item for item in self.of_patient(name) if item not in taken]:
            return Match(tuple(found), BY_PATIENT)
        return Match()


def _first_found(name: str, items: Mapping[str, list[str]]) -> list[str]:
    """Only a path may lose its folders: `1234/21` is an accession number, not the file `21`."""
    path = clean_text(name).replace("\\", "/")
    if bare_id(path) == path and not _ABSOLUTE.match(path):
        return []
    return next((items[tail] for tail in _tails(bare_id(path)) if tail in items), [])


def _single(found: list[str], rule: str | None = None) -> Match:
    return Match(tuple(found), rule) if len(found) == 1 else Match(ambiguous=tuple(found))


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def only_repeat_names(ids: Sequence[str], patients: Sequence[str]) -> bool:
    """Whether each item's "patient" is just its own file name, which says nothing of who shares a patient."""

    def file_name(text: str) -> str:
        return whole_number(bare_id(text).replace("\\", "/").rpartition("/")[2]).casefold()

    names = zip(map(file_name, ids), map(file_name, patients), strict=True)
    is_own = all(patient in (name, name.partition(".")[0]) for name, patient in names)
    return is_own and len(set(patients)) == len(patients)


def divided_tcga_patients(paths: Iterable[str], patients: Iterable[str]) -> list[str]:
    """The patients of TCGA barcodes whose items are given to more than one patient."""
    given: dict[str | None, set[str]] = defaultdict(set)
    for path, patient in zip(paths, patients, strict=True):
        given[tcga_patient(path)].add(patient)
    return sorted(barcode for barcode, names in given.items() if barcode and len(names) > 1)


def name_patients(ids: Sequence[str], patients: Sequence[str]) -> bool:
    """Whether these are real patient ids, for files that do not record where theirs came from."""
    return not only_repeat_names(ids, patients) or all(patient == tcga_patient(patient) for patient in patients)
