import os
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.inference.search import Request, Value
from rovedist.simulation.synthetic import TRUTH
from rovedist.store import encoding
from rovedist.store.files import CHECKPOINTS
from rovedist.store.journal import open_journal

VALUES = [Value(*np.random.default_rng(n).random((3, n, 2))) for n in range(6)]


def stopped(folder, results):
    """Add the results that are lacking, stop, and return those that were there."""
    with pytest.raises(InterruptedError), open_journal(folder, "fit") as journal:
        found = [journal.get(key) for key in range(len(results))]
        for key in (key for key, known in enumerate(found) if known is None):
            journal.add(key, results[key])
        raise InterruptedError
    return found


@given(st.floats(0, 1, exclude_max=True), st.sampled_from(["cut", "flipped", "zeroed"]))
def test_damage_loses_the_later_records_and_changes_none(tmp_path_factory, share, kind):
    folder = tmp_path_factory.mktemp("journal")
    stopped(folder, VALUES)
    path = folder / CHECKPOINTS / "fit" / "journal"
    content = path.read_bytes()
    at = int(share * len(content))
    rest = {
        "cut": b"",
        "flipped": bytes([content[at] ^ 4]) + content[at + 1 :],
        "zeroed": bytes(999),
    }
    path.write_bytes(content[:at] + rest[kind])
    kept = [it for it in stopped(folder, VALUES) if it is not None]
    assert len(VALUES) * share - 2 <= len(kept) < len(VALUES)
    np.testing.assert_equal(kept, VALUES[: len(kept)])
    np.testing.assert_equal(stopped(folder, VALUES), VALUES)


def test_a_journal_is_private_and_goes_with_its_own_commands_success(tmp_path):
    stopped(tmp_path, VALUES)
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))
    with open_journal(tmp_path, "simulate") as journal:
        assert journal.get(1) is None
    with open_journal(tmp_path, "fit") as journal:
        assert isinstance(journal.get(1), Value)
    assert list(tmp_path.iterdir()) == []


def test_another_version_of_rovedist_starts_afresh(tmp_path, monkeypatch):
    stopped(tmp_path, VALUES)
    monkeypatch.setattr("rovedist.store.journal.code_version", lambda: "later")
    assert not any(stopped(tmp_path, VALUES))


def test_a_digest_follows_values_and_not_objects():
    def digest(*parameters):
        return encoding.digest_of(Request(parameters, 1e-4, False, "test", by_animal=True))

    nearly = replace(TRUTH, step_rate=np.nextafter(TRUTH.step_rate, 1).item())
    assert digest(TRUTH, TRUTH) == digest(TRUTH, pickle.loads(pickle.dumps(TRUTH)))
    assert len({digest(TRUTH, TRUTH), digest(TRUTH, nearly), digest(nearly, TRUTH)}) == 3


def test_a_record_can_hold_no_code():
    for function in (os.getcwd, open_journal):
        with pytest.raises(TypeError):
            encoding.encode(function)
        with pytest.raises(pickle.UnpicklingError):
            encoding.decode(pickle.dumps(function))
