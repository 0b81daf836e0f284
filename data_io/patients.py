"""Each item's patient. One patient under two ids could lie on both sides of a split."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from .errors import InputError, listing
from .ids import tcga_patient, whole_number
from .import_log import ImportLog
from .sources import Source


def patient_key(patient: str) -> str:
    """Ids with one key are one patient."""
    return whole_number(patient).casefold()


def known_patients(sources: Sequence[Source], stated: Mapping[str, str | None], log: ImportLog) -> dict[str, str]:
    """The patient of every item, from `stated` or from TCGA barcodes, or of none."""
    given = {source.id: patient for source in sources if (patient := stated[source.id])}
    if len(given) == len(sources):
        return _one_spelling(given)
    barcodes = {source.id: patient for source in sources if (patient := tcga_patient(source.path))}
    # Barcodes fill the gaps of a column only if it calls patients by them too.
    agree = all(barcodes.get(item, patient).casefold() == patient.casefold() for item, patient in given.items())
    known = barcodes | given if agree else given
    unknown = [source.id for source in sources if source.id not in known]
    if given and unknown:
        raise InputError(
            f"The patient column is empty for {listing(unknown, 5)}, which may belong to another item's patient. "
            "Fill it in, or name another --patient-column: the id column, if each item is its own patient."
        )
    if known:
        log.notes.append("Patient ids come from TCGA barcodes.")
    if known and unknown:
        log.notes.append(f"These items have no patient id, so each is its own patient: {listing(unknown, 3)}.")
    return _one_spelling(known)


def patients_in_names(sources: Sequence[Source], pattern: str) -> dict[str, str | None]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--patient-pattern {pattern} is not a regular expression: {error}.") from error
    patients: dict[str, str | None] = {}
    for source in sources:
        found = expression.search(source.path.rpartition("/")[2]) or expression.search(source.path)
        patients[source.id] = found and next(filter(None, found.groups()), found[0])
    if missed := [item for item, patient in patients.items() if not patient]:
        raise InputError(
            f"--patient-pattern {pattern} finds no patient in {listing(missed, 5)}. It must match every file "
            "name; join alternatives with |."
        )
    return patients


def _one_spelling(patients: Mapping[str, str]) -> dict[str, str]:
    spellings = {patient_key(patient): patient for patient in sorted(set(patients.values()), reverse=True)}
    unpadded: dict[str, list[str]] = defaultdict(list)
    for key, patient in spellings.items():
        unpadded[re.sub(r"(?<!\d)0+(?=\d)", "", key)].append(patient)
    if alike := [" and ".join(sorted(group)) for group in unpadded.values() if len(group) > 1]:
        raise InputError(
            f"These patient ids differ only in leading zeros: {listing(alike, 5)}. Spell them alike if they are "
            "one patient, and rename one if not."
        )
    return {item: spellings[patient_key(patient)] for item, patient in patients.items()}
