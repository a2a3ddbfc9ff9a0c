import shlex
import subprocess
import sys

import click
import dask
import pytest
import tomli_w
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from rovedist.cli.common import Command
from rovedist.cli.compute import compute_options
from rovedist.cluster.batch.clusterfile import read_cluster_file
from rovedist.cluster.batch.jobs import listen_options
from rovedist.cluster.batch.jobscript import example_script, job_script
from rovedist.errors import InputError
from tests.cluster.toys import ROOT


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "cluster.toml"

    def write(text="", **keys):
        path.write_text(tomli_w.dumps({"system": "slurm", "cores": 4} | keys) + text)
        return path

    return write


@click.command(cls=Command)
@compute_options
def command(compute):
    click.echo(f"ran with {compute.workers}")


@pytest.mark.parametrize(
    ("line", "directive"),
    [
        ("walltime = 02:30:00", "-t 02:30:00"),
        ('walltime = "2:30:00"', "-t 02:30:00"),
        ('walltime = "1-12:00:00"', "-t 36:00:00"),
        ('walltime = "1.5 h"', "-t 01:30:00"),
        ('walltime = "90min"', "-t 01:30:00"),
        ('memory = "8G"', "--mem=8G"),
        ('memory = "8 gb"', "--mem=8G"),
        ('memory = "900MB"', "--mem=900M"),
        ("", "--mem=4G"),
        ('partition = "short,long"', "-p short,long"),
        ("account = 12345", "-A 12345"),
        ('directives = ["#SBATCH --qos=short"]', "--qos=short"),
        ('directives = """\n--qos=short\n--exclusive\n"""', "--exclusive"),
    ],
)
def test_values_as_people_write_them(write, line, directive):
    assert f"#SBATCH {directive}" in example_script(write(line)).splitlines()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('walltime = "02:00"', "walltime must be hours:minutes:seconds"),
        ("walltime = 2", "walltime must be hours:minutes:seconds"),
        ("memory = 8", "memory must be an amount with its unit"),
        ("memory = 8 GB", "(?s)line 3.*quotes"),
        ('memory = "300 MB"', "memory is for a whole job"),
        ("jobs = 0", "jobs must be a whole number"),
        ("jobs = true", "jobs must be a whole number"),
        ('acount = "a"', "Did you mean account"),
        ('[slurm]\nqueue = "a"', r"no \[section\]"),
        ('queue = "a"\npartition = "b"', "says the same"),
        ('queue = "a\\nrm x"\njobs = -1', "(?s)queue must be one word.*jobs must"),
        ('directives = ["--qos=a\\nrm x"]', "line break"),
        ('directives = ["rm x"]', "must be options"),
        ('directives = ["--array=1-9"]', "Set jobs instead"),
        ('directives = ["--clusters=b"]', "SLURM_CLUSTERS"),
        ('setup = ["echo \'"]', "not complete shell code"),
        ('setup = ["cat <<END"]', "not complete shell code"),
        ("setup = [1]", "list of lines"),
        ('resources = "nodes=1"', "resources is for PBS"),
    ],
)
def test_mistakes_are_named(write, line, message):
    with pytest.raises(InputError, match=message) as raised:
        example_script(write(line))
    assert "cluster.toml" in str(raised.value)


def test_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "c.toml"
    path.write_bytes(b'\xef\xbb\xbfsystem = "PBS"\r\ncores = 2\r\nsetup = """\r\na\r\nb"""\r\n')
    assert read_cluster_file(path).setup == ("a", "b")


_HOSTILE = st.text("ab -#;$`'\"\\\n\r\x00\x0b\u2028%=", max_size=8)


@given(
    system=st.sampled_from(["slurm", "pbs"]),
    key=st.sampled_from(["queue", "account", "interface", "walltime", "memory", "directives"]),
    value=_HOSTILE | _HOSTILE.map("-a{}".format) | st.text("ab-=", min_size=1),
)
def test_no_value_adds_a_command_to_the_script(write, system, key, value):
    def commands(script):
        lines = [line for line in script.splitlines() if line and not line.startswith("#")]
        return [shlex.split(line) for line in lines]

    expected = commands(example_script(write(system=system)))
    try:
        found = commands(example_script(write(system=system, **{key: value})))
    except InputError as error:
        assert key in str(error)
        return
    if key == "interface" and value:
        expected[-1] += ["--interface", value.strip()]
    assert found == expected


def test_odd_paths_and_a_dangling_setup_line_stay_in_their_place(write, run, monkeypatch):
    keys = run / "cluster/driver-1"
    keys.mkdir(parents=True)
    monkeypatch.chdir(run)
    request = read_cluster_file(write(setup=["echo set up \\"]))
    with dask.config.set({"jobqueue.slurm.python": "printf '%s\\n'"}):
        script = job_script(request, "name", "job1", "tls://127.0.0.1:1", keys)

    def output():
        done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
        return (done.stdout + done.stderr).splitlines()

    assert f"cannot see the run folder {run}," in output()[1]
    (keys / "key.pem").touch()
    assert output()[0] == "set up"
    assert str(keys / "key.pem") in output()


def test_the_sites_settings_fill_in_and_add_to_the_file(tmp_path):
    site = {
        "queue": "site-queue",
        "account": "site-account",
        "cores": 8,
        "processes": 2,
        "memory": "16GiB",
        "resource-spec": "select=1:ncpus=8:model=new",
        "job-script-prologue": ["module load site"],
        "job-extra-directives": ["-m n"],
        "worker-extra-args": ["--lifetime", "55m", "--dashboard-address", ":9000"],
        "scheduler-options": {"interface": "lo", "port": 8786, "dashboard_address": ":8787"},
    }
    path = tmp_path / "c.toml"
    path.write_text(
        'system = "pbs"\naccount = "mine"\nsetup = ["source env"]\ndirectives = ["-r n"]'
    )
    with dask.config.set({f"jobqueue.pbs.{key}": value for key, value in site.items()}):
        script = example_script(path)
        assert listen_options(read_cluster_file(path)) == {"interface": "lo", "port": 8786}
        path.write_text('system = "pbs"\ncores = 2\nmemory = "12 GB"')
        assert "#PBS -l select=1:ncpus=2:mem=12GB" in example_script(path)
    for line in ("-q site-queue", "-A mine", "-m n", "-r n", "-l select=1:ncpus=8:model=new"):
        assert f"#PBS {line}\n" in script
    assert "module load site\nsource env\n" in script
    assert "--nthreads 4 --memory-limit 8.00GiB --nworkers 2" in script
    assert "--lifetime 55m" in script
    assert script.rpartition("--dashboard-address ")[2].strip() == "127.0.0.1:0"


def test_an_unknown_interface_lists_the_real_ones(write):
    with pytest.raises(InputError, match=r"no interface ib99.*has .*\blo"):
        listen_options(read_cluster_file(write(interface="ib99")))


@pytest.mark.parametrize("path", sorted(ROOT.glob("deploy/*.toml")), ids=lambda path: path.name)
def test_dry_run_prints_the_script_and_does_nothing(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dask.config.set({f"jobqueue.{s}.log-directory": "logs" for s in ("slurm", "pbs")}):
        result = CliRunner().invoke(command, ["--cluster", str(path), "--dry-run"])
    assert result.exit_code == 0
    assert result.output.startswith("#!")
    assert "--nthreads 1 " in result.output
    assert "ran with" not in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--workers", "3"], 0, "ran with 3"),
        (["--workers", "0"], 2, "1 or more"),
        (["--workers", "2", "--cluster", __file__], 2, "--workers and --cluster"),
        (["--cluster", __file__], 2, "is not valid TOML"),
        (["--dry-run"], 2, "needs --cluster"),
        (["--tls-key", __file__], 2, "goes with --scheduler"),
        (["--scheduler", "tls://127.0.0.1:1", "--tls-key", __file__], 2, "needs both"),
    ],
)
def test_options(options, status, message):
    result = CliRunner().invoke(command, options)
    assert result.exit_code == status
    assert message in result.output


def test_the_options_do_not_import_dask():
    code = "import sys, rovedist.cli.compute; print('dask' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
