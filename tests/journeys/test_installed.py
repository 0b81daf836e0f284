"""The package as users get it. Dependencies come from the test environment, to save gigabytes."""

import os
import shutil
import site
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

from histotune.search import status

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=900, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Test"]):
        run(*git, *arguments, cwd=folder)
    return folder


@pytest.mark.parametrize(("source", "task"), [("wheel", "mil"), ("git", "multiscale")])
def test_the_demo_runs_when_installed_even_beside_a_users_own_models_package(source, task, repository, tmp_path):
    pip = [sys.executable, "-m", "pip"]
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        (requirement,) = tmp_path.glob("histotune-*.whl")
    environment = tmp_path / "environment"
    venv.create(environment)
    run(*pip, "--python", environment / "bin/python", "install", "--no-deps", requirement)
    # A plain path does not run the editable install's hook, so the checkout stays out of sight.
    (next(environment.glob("lib/*/site-packages")) / "dependencies.pth").write_text(site.getsitepackages()[0])

    work = tmp_path / "work"
    for package in ("models", "search", "data_io"):
        (work / package).mkdir(parents=True)
        (work / package / "__init__.py").write_text("raise RuntimeError('this belongs to the user')")
    location = run(environment / "bin/python", "-c", "import histotune.models as m; print(m.__file__)", cwd=work)
    assert location.startswith(str(environment))
    output = run(
        environment / "bin/histotune",
        "demo",
        "--task",
        task,
        cwd=work,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        stderr=subprocess.STDOUT,
    )

    assert "synthetic" in output and "leaked" not in output
    assert (work / f"histotune-demo/best-{task}.yaml").exists()
    assert status(work / f"histotune-demo/runs/synthetic-{task}").best.metrics["auc"] > 0.8


def test_every_package_is_listed_and_pip_requires_the_python_of_the_version_file():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    tops = project["tool"]["setuptools"]["package-dir"].values()
    folders = {path.parent.relative_to(ROOT) for top in tops for path in (ROOT / top).rglob("*.py")}
    assert {".".join(["histotune", *folder.parts]) for folder in folders} == {
        *project["tool"]["setuptools"]["packages"]
    }
    major, minor = map(int, (ROOT / ".python-version").read_text().split("."))
    assert project["project"]["requires-python"] == f">={major}.{minor},<{major}.{minor + 1}"
