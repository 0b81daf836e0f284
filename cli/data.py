"""Commands that make and read datasets."""

from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from .options import Address, AsJson, Local
from .printing import print_dataset, print_json, print_next
from .progress import Meter

if TYPE_CHECKING:
    from ..data_io.dataset import Dataset

ingest = Typer(help="Make a dataset from your files.", no_args_is_help=True, rich_markup_mode=None)

Source = Annotated[Path, Argument(metavar="SOURCE")]
Out = Annotated[Path, Option(help="A new folder for the dataset.")]
Labels = Annotated[list[Path] | None, Option(help="The label table. Give it twice to join two.")]
Column = Annotated[str | None, Option(metavar="NAME", help="Needed only where the table leaves doubt.")]
# A list, so that a second one is an error and does not silently replace the first.
LabelColumn = Annotated[list[str] | None, Option(metavar="NAME", help="The default target. Every column is stored.")]
TestSites = Annotated[str | None, Option(metavar="A,B", help="The hospitals whose patients are the test part.")]
Classes = Annotated[str | None, Option(metavar="A,B", help="The classes to keep. Of two, B is the positive one.")]
Splits = Annotated[Path | None, Option(help="A table of provided splits, or a folder of them.")]
DropLeaked = Annotated[bool, Option("--drop-leaked", help="Keep a patient who is on two sides on one only.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Record unreadable files and go on.")]
PatientPattern = Annotated[str | None, Option(metavar="REGEX", help="Finds the patient in a file name.")]
BagPerPatient = Annotated[bool, Option("--bag-per-patient", help="Join each patient's slides.")]
Mpp = Annotated[
    str | None,
    Option(metavar="X", help="Microns per pixel of slides that state none: a number, a label column, or a table."),
]
_QUICK_SPACES = {"bags": "mil-quick", "images": "multiscale-quick"}


def _shared_options(
    labels: Labels = None,
    id_column: Column = None,
    label_column: LabelColumn = None,
    patient_column: Column = None,
    patient_pattern: PatientPattern = None,
    site_column: Column = None,
    classes: Classes = None,
    test_sites: TestSites = None,
    splits: Splits = None,
    drop_leaked: DropLeaked = False,
    skip_bad: SkipBad = False,
) -> None:
    """Only its signature is used."""


def _with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """For a command whose `**shared` stands for the options of `_shared_options`."""
    first, second, *own, _ = signature(command).parameters.values()
    shared = signature(_shared_options).parameters.values()
    command.__signature__ = Signature([first, second, *shared, *own])  # pyright: ignore[reportFunctionMemberAccess]
    command.__annotations__ |= _shared_options.__annotations__
    return command


def _ingest_command(command: Callable[..., None]) -> Callable[..., None]:
    return ingest.command()(_with_shared_options(command))


@_ingest_command
def features(
    source: Source,
    out: Out,
    encoder: Annotated[str | None, Option(help="The encoder that made the features, for the record.")] = None,
    bag_per_patient: BagPerPatient = False,
    **shared: Any,
) -> None:
    """From a folder of .pt, .h5, .npy or .csv bags, or one long table."""
    from ..data_io.ingest import ingest_features

    with Meter("files") as meter:
        dataset = ingest_features(
            source, out, encoder=encoder, bag_per_patient=bag_per_patient, on_progress=meter, **shared
        )
    _describe(dataset, out)


@_ingest_command
def images(
    source: Source,
    out: Out,
    max_side: Annotated[int | None, Option(help="Scale larger images down to this. 0 keeps every pixel.")] = None,
    **shared: Any,
) -> None:
    """From class folders, train and test folders, or a folder and a table."""
    from ..data_io.image_files import DEFAULT_MAX_SIDE
    from ..data_io.ingest import ingest_images

    max_side = DEFAULT_MAX_SIDE if max_side is None else max_side
    with Meter("files") as meter:
        dataset = ingest_images(source, out, max_side=max_side, on_progress=meter, **shared)
    _describe(dataset, out)


@_ingest_command
def slides(
    source: Source,
    out: Annotated[Path, Option(help="The dataset's folder. Repeat the command to resume, or to add slides.")],
    bag_per_patient: BagPerPatient = False,
    mpp: Mpp = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="A timm or hub name, or uni, virchow2, ... By default ResNet-18.")
    ] = None,
    weights: Annotated[Path | None, Option(help="The encoder's weights, in place of the hub's.")] = None,
    patches: Annotated[int | None, Option(help="How many to place at random. By default 1024.")] = None,
    grid: Annotated[bool, Option("--grid", help="Take all of the tissue instead.")] = False,
    patch_size: Annotated[int | None, Option(help="In pixels. By default 256.")] = None,
    target_mpp: Annotated[float | None, Option(help="The patches' microns per pixel. By default 0.345.")] = None,
    min_tissue: Annotated[float | None, Option(help="A patch's least share of tissue. By default 0.75.")] = None,
    tissue_threshold: Annotated[
        int | None, Option(help="Green below this is tissue. By default it follows each slide's glass.")
    ] = None,
    stain: Annotated[str | None, Option(metavar="none|macenko", help="Stain normalisation. By default none.")] = None,
    precision: Annotated[str | None, Option(metavar="auto|float32|bfloat16", help="By default auto.")] = None,
    seed: Annotated[int | None, Option(help="For placing the patches. By default 0.")] = None,
    cache: Annotated[Path | None, Option(help="Where finished slides are kept. By default OUT.cache.")] = None,
    address: Address = None,
    local: Local = False,
    **shared: Any,
) -> None:
    """From a folder of whole-slide scans, through a pretrained encoder."""
    from ..search.slides.ingest import ingest_slides
    from ..search.slides.quality_page import PAGE_FILE

    with Meter("slides") as meter:
        dataset = ingest_slides(
            source,
            out,
            bag_per_patient=bag_per_patient,
            mpp=mpp,
            encoder=encoder,
            weights=weights,
            patches=patches,
            grid=grid,
            patch_size=patch_size,
            target_mpp=target_mpp,
            min_tissue=min_tissue,
            tissue_threshold=tissue_threshold,
            stain=stain,
            precision=precision,
            seed=seed,
            cache=cache,
            address=address,
            local=local,
            on_progress=slide_progress(meter),
            **shared,
        )
    _describe(dataset, out, f"Check the tissue and the patches in {out / PAGE_FILE}")


@_with_shared_options
def update(
    dataset: Annotated[Path, Argument(metavar="DATASET")],
    add: Annotated[Path | None, Option(metavar="SOURCE", help="A folder with more feature files or images.")] = None,
    remove: Annotated[str, Option(metavar="A,B", help="Slides or patients to take out.", show_default=False)] = "",
    **shared: Any,
) -> None:
    """Correct the table, or add or remove slides. Earlier runs keep the version that they used."""
    from ..data_io.update import update as update_dataset

    with Meter("files") as meter:
        revision = update_dataset(dataset, add=add, remove=remove, on_progress=meter, **shared)
    print("\n".join(revision.in_words()), end="\n\n")
    _describe(revision.dataset, dataset)


def inspect(
    dataset: Annotated[Path, Argument(metavar="DATASET")],
    as_json: AsJson = False,
    verify: Annotated[bool, Option("--verify", help="Read everything and check it against its hashes.")] = False,
) -> None:
    """Describe a dataset."""
    from ..data_io.dataset import Dataset

    opened = Dataset(dataset)
    if verify:
        opened.verify()
    if as_json:
        print_json(opened.summary())
        return
    if verify:
        print("Every item matches its hash.")
    _describe(opened, dataset)


def slide_progress(meter: Meter) -> Callable[..., None]:
    """Starting Ray and loading the encoder say nothing about the pace."""

    def tell(done: int, total: int, news: str | None = None) -> None:
        if done == 0:
            meter.restart(0, total)
        meter(done, total, news)

    return tell


def _describe(dataset: "Dataset", path: Path, advice: str | None = None) -> None:
    from ..data_io.patient_hints import unknown_patients

    print_dataset(summary := dataset.summary())
    if advice:
        print(advice)
    if not summary["targets"]:
        return
    if not dataset.has_patients:
        print(f"\n{unknown_patients(dataset)}")
        return
    own_splits = ["--set", "evaluation.splits=null"] if dataset.kind == "bags" and dataset.has_own_splits else []
    target = [] if summary["target"] else ["--target", "COLUMN"]
    run = Path("runs", dataset.path.name + (f"-{dataset.version}" if dataset.version > 1 else ""))
    print_next("search", _QUICK_SPACES[dataset.kind], "--data", path, *target, "--out", run, *own_splits)
