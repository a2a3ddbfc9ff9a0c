"""Each file of a store deleted, cut short or changed in one byte."""

import shutil
from itertools import count

import numpy as np
import pytest
from click.testing import CliRunner

from rovedist import api
from rovedist.cli.main import main
from rovedist.cluster.pool import InProcess
from rovedist.progress import Progress
from rovedist.store import writing
from rovedist.store.damage import is_vital
from rovedist.store.run import Run
from tests.report.studies import tiny_study

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]
KINDS = ("deleted", "cut", "flipped")


class Listening(Progress):
    text = ""

    def say(self, text):
        self.text += text


@pytest.fixture(scope="module")
def whole(tmp_path_factory, no_report):
    folder = tmp_path_factory.mktemp("intact")
    study = tiny_study(folder, ("a", "b"), 200, memories=["reference"], bias_correction=False)
    api.compare(study, folder / "run", models=["no-forgetting"], compute=InProcess())
    api.validate(folder / "run", InProcess())
    api.simulate(folder / "run", 2, compute=InProcess())
    return folder / "run"


@pytest.fixture
def run(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "run")


def keys_of(run):
    files = (path for path in (run / "run.zarr").rglob("*") if path.is_file())
    return sorted(path.relative_to(run / "run.zarr").as_posix() for path in files)


def outputs(run):
    return {path.name: path.read_bytes() for path in run.iterdir() if path.is_file()}


def damage(file, kind, rng):
    content = bytearray(file.read_bytes())
    at = rng.integers(len(content))
    content[at] ^= 1 << rng.integers(8)
    file.unlink()
    if kind != "deleted":
        file.write_bytes(content[:at] if kind == "cut" else content)


@pytest.mark.parametrize("kind", KINDS)
def test_damage_to_any_file_is_named_by_the_commands_that_only_read(run, kind, tmp_path):
    rng, before = np.random.default_rng(KINDS.index(kind)), outputs(run)
    ahead = ["forecast", str(run), "--animal", "a", "--days", "2", "--out", str(tmp_path / "plan")]
    for key in keys_of(run):
        file = run / "run.zarr" / key
        content = file.read_bytes()
        damage(file, kind, rng)
        for command in (["report", str(run)], ahead):
            done = CliRunner().invoke(main, command)
            assert done.exit_code == 2 and f"is damaged: {key} " in done.stderr
        file.write_bytes(content)
    assert outputs(run) == before and len(keys_of(run)) > 50


def test_each_part_is_computed_again_to_the_same_result_or_refused(whole, run):
    rng, parts = np.random.default_rng(3), {}
    for name, record in Run(run).records.items():
        parts[name] = str(rng.choice([*record.files]))
    parts |= {"root": "zarr.json", "manifest": "manifest/zarr.json"}
    for part, key in parts.items():
        file, progress = run / "run.zarr" / key, Listening()
        content, options = file.read_bytes(), {"compute": InProcess(), "progress": progress}
        damage(file, rng.choice(KINDS), rng)
        if is_vital(key):
            with pytest.raises(api.InputError, match=f"damaged: {key} .*cannot be computed again"):
                api.fit(whole.parent / "study.toml", run, **options)
            file.write_bytes(content)
        else:
            if part in ("refits", "validation", "hindcast", "releases", "later_fixes"):
                api.validate(run, **options)
            elif part == "comparison":
                api.compare(whole.parent / "study.toml", run, models=["no-forgetting"], **options)
            else:
                api.simulate(run, 2, **options)
            assert f"is damaged: {key} " in progress.text
        assert outputs(run) == outputs(whole), key
        assert Run(run).fit("no-forgetting") == Run(whole).fit("no-forgetting")


def test_a_folder_that_was_purged_whole_is_noticed(run):
    shutil.rmtree(run / "run.zarr/optimum")
    with pytest.raises(api.InputError, match="damaged: optimum/.* is missing, with .* more"):
        api.open_run(run)


@pytest.mark.parametrize(
    ("step", "nth"), [("write_manifest", 1), ("move_into", 1), ("write_manifest", 2)]
)
def test_a_kill_while_a_result_is_replaced_is_no_damage(whole, run, monkeypatch, step, nth):
    plain, calls = getattr(writing, step), count(1)

    def dying(*arguments):
        if next(calls) == nth:
            raise InterruptedError
        plain(*arguments)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(writing, step, dying)
        api.simulate(run, 3, compute=InProcess())
    assert ("simulations" in Run(run).results) == ((step, nth) == ("write_manifest", 1))
    api.simulate(run, 2, compute=InProcess())
    assert outputs(run) == outputs(whole) and keys_of(run) == keys_of(whole)
