"""Every MIL network and augmentation on cohorts of odd sizes, beside the usual loop, on one core.

    python benchmarks/sizes.py [--cohorts NAME ...] [--only NAME ...]

Each cell is the usual loop's CPU time a bag over ours. Ours trains 3 splits (TransMIL 1), and includes its set-up and
prediction. Both sides have the bags in memory. DSMIL, which carries the augmentations, is compared with the plain
network. The others are compared with torchmil, which has one logit whatever the classes, and so does less.
Exits 1 if a cell is below 1.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from mil_baselines import torchmil_version
from mil_data import ODD_SIZES, patient_splits, skewed
from mil_plain import PlainDsmil, bags_and_labels, plain_augmentations, train_per_bag
from trainer import milliseconds_per_bag, recipe_timer

from histotune.models.mil.network import NetworkConfig
from histotune.models.mil.recipe import MilRecipe
from histotune.models.mil.registry import REGISTERED
from histotune.models.task import Split

MOST_BAGS = 400
EPOCHS = {"few and wide": 6, "many": 2, "long": 2}


def ratio(component, cohort, dataset):
    is_network = isinstance(component, NetworkConfig)
    recipe = MilRecipe(**{"model" if is_network else "augmentation": component}, training={"epochs": EPOCHS[cohort]})
    splits = [
        Split(split.number, split.train[:MOST_BAGS], split.held_out[: MOST_BAGS // 4])
        for split in patient_splits(dataset, 3 if recipe.model.stackable else 1)
    ]
    # All splits' bags, as one long one can double a split's work.
    parts = [bags_and_labels(dataset, split.train) for split in splits]
    bags, labels = [bag for part, _ in parts for bag in part], torch.cat([labels for _, labels in parts])
    if recipe.model.name == "dsmil":
        network = PlainDsmil(dataset.feature_dim, len(dataset.classes), "mlp")
    else:
        network, labels = torchmil_version(component, dataset.feature_dim), labels % 2
    augment = None if is_network else plain_augmentations(bags)[component.name]
    train_per_bag(network, bags[:2], labels, 1, augment)
    plain = milliseconds_per_bag(partial(train_per_bag, network, bags, labels, 1, augment), len(bags))
    return plain / recipe_timer(recipe, dataset, splits)()


def main():
    components = {component().name: component() for component in REGISTERED if component().name != "none"}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cohorts", nargs="+", choices=ODD_SIZES, default=list(ODD_SIZES))
    parser.add_argument("--only", nargs="+", choices=components, default=list(components))
    options, ratios = parser.parse_args(), {}
    torch.set_num_threads(1)
    for cohort in options.cohorts:
        with tempfile.TemporaryDirectory() as scratch:
            dataset = skewed(Path(scratch, "data"), *ODD_SIZES[cohort])
            ratio(components["mean_pooling"], cohort, dataset)  # Warms up.
            for name in options.only:
                ratios[name, cohort] = ratio(components[name], cohort, dataset)
    print(f"| | {' | '.join(options.cohorts)} |\n" + "|---" * (1 + len(options.cohorts)) + "|")
    for name in options.only:
        print(f"| `{name}` | {' | '.join(f'{ratios[name, cohort]:.1f}x' for cohort in options.cohorts)} |")
    return 0 if min(ratios.values()) >= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
