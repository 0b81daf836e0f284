"""Each item's patient. One patient under two ids could lie on both sides of a split."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from .errors import InputError, listing
from .ids import divided_tcga_patients, only_repeat_names, patient_key, tcga_patient
from .import_log import ImportLog
from .sources import Source


def known_patients(sources: Sequence[Source], column: Mapping[str, str | None], log: ImportLog) -> dict[str, str]:
    """Each item's patient, from the table's `column` or from TCGA barcodes. Items that have none are left out."""
    given = {source.id: patient for source in sources if (patient := column[source.id])}
    if given and only_repeat_names(list(given), list(given.values())):
        log.notes.append("The patient column only repeats the file names, so it is not used.")
        given = {}
    if len(given) == len(sources):
        return _checked(sources, given, "The patient column")
    barcodes = {source.id: patient for source in sources if (patient := tcga_patient(source.path))}
    # Barcodes fill the gaps of a column only if it calls patients by them too.
    agree = all(barcodes.get(item, patient).casefold() == patient.casefold() for item, patient in given.items())
    known = barcodes | given if agree else given
    unknown = [source.id for source in sources if source.id not in known]
    if given and unknown:
        raise InputError(
            f"The patient column is empty for {listing(unknown, 5)}, which may belong to another item's patient. "
            "Fill it in, or give another --patient-column or a --patient-pattern."
        )
    if known:
        log.notes.append("Patient ids come from TCGA barcodes.")
    if known and unknown:
        log.notes.append(f"These items have no patient id: {listing(unknown, 3)}.")
    return _one_spelling(known)


def pattern_matches(sources: Sequence[Source], pattern: str) -> dict[str, str]:
    """What the pattern finds in each item's name, which is empty where it finds nothing."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--patient-pattern {pattern} is not a regular expression: {error}.") from error
    patients: dict[str, str] = {}
    for source in sources:
        found = expression.search(source.path.rpartition("/")[2]) or expression.search(source.path)
        patients[source.id] = next(filter(None, found.groups()), found[0]) if found else ""
    return patients


def patients_in_names(sources: Sequence[Source], pattern: str) -> dict[str, str]:
    patients = pattern_matches(sources, pattern)
    if missed := [item for item, patient in patients.items() if not patient]:
        raise InputError(
            f"--patient-pattern {pattern} finds no patient in {listing(missed, 5)}. It must match every file "
            "name; join alternatives with |."
        )
    return _checked(sources, patients, f"--patient-pattern {pattern}")


def _checked(sources: Sequence[Source], stated: Mapping[str, str], origin: str) -> dict[str, str]:
    patients = _one_spelling(stated)
    if divided := divided_tcga_patients((one.path for one in sources), (patients[one.id] for one in sources)):
        raise InputError(
            f"{origin} gives several patients for {listing(divided, 5)}, although a TCGA barcode names one. "
            "Take patients from the barcodes with --patient-pattern 'TCGA-..-....', or name another --patient-column."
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
