"""A biomarker study as a researcher keeps it: a folder of features and one table, which both change."""

import numpy as np
import pandas as pd

from histotune.data_io.ingest import ingest_features


class Study:
    """A rare class, two slides for every third patient, four hospitals, and a target that some patients lack."""

    def __init__(self, root, patients):
        self.features, self.data, self.table = root / "features", root / "data", pd.DataFrame()
        self.features.mkdir()
        self.enrolled = 0
        self.enrol(patients)

    def enrol(self, patients, hospital=None):
        """Returns the new rows."""
        rows = []
        for number in range(self.enrolled, self.enrolled + patients):
            is_rare = number % 5 == 0
            for slide in range(1 + (number % 3 == 0)):
                bag = np.random.default_rng([number, slide]).normal(size=(4 + number % 3, 8)).astype(np.float32)
                bag[:, 0] += 2 * is_rare
                np.save(self.features / f"s{number:04}-{slide}.npy", bag)
                rows.append(
                    {
                        "slide": f"s{number:04}-{slide}",
                        "patient": f"P{number:04}",
                        "hospital": hospital or f"Clinic {'ABCD'[number // 2 % 4]}",
                        "msi": "MSI" if is_rare else "MSS",
                        "grade": None if number % 7 == 0 else ["low", "high"][number % 2],
                        "age": 30 + number % 53,
                        "remark": f"confidential-{number}",
                    }
                )
        self.enrolled += patients
        self.table = pd.concat([self.table, new := pd.DataFrame(rows)], ignore_index=True)
        return new

    def ingest(self, **options):
        return ingest_features(self.features, self.data, labels=self.table, **options)

    def save_table(self):
        self.table.to_csv(path := self.features.with_name("clinical.csv"), index=False)
        return path
