"""Reading logs: file formats, time columns, units and episodes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from linear_systems import build_random_system, compute_impulse_error, simulate_outputs
from repository import OVEN_LOG
from scipy import io

import trimtab
from trimtab import InputError


def test_identify_gives_same_model_for_each_log_format():
    frame = pd.read_csv(OVEN_LOG).set_axis(["t", "heater", "air"], axis=1)
    expected = trimtab.identify(OVEN_LOG, "heater", "air", order=2)
    rows = frame.to_csv(index=False, header=False)
    timestamps = pd.Timestamp("2027-01-31 23:50") + pd.to_timedelta(frame["t"], "s")
    texts = {
        "sheet.csv": "\ufeffOven 3; a test\r\n\r\nTime;HEATER;Air\r\ns;%;°C\r\n"
        + rows.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;\r\n"),
        "blanks.txt": "# the heater and the air\n# t heater air\n" + rows.replace(",", "   "),
        "millis.tsv": frame.assign(t=1e3 * frame["t"])
        .rename(columns={"t": "time [ms]"})
        .to_csv(sep="\t"),
        "stamps.csv": frame.assign(t=timestamps, remark="fine").to_csv(index=False),
    }
    for name, text in texts.items():
        Path(name).write_text(text, encoding="utf-8", newline="")
    Path("bare.dat").write_text(rows.replace(",", " \t"))
    np.savez("named.npz", **frame)
    io.savemat("matrix.mat", {"log": frame.to_numpy(), "Ts": 2})
    logs = [
        (source, "heater", "air", {})
        for source in (*texts, "named.npz", frame, frame.assign(t=timestamps).set_index("t"))
    ]
    logs += [
        (source, 2, 3, {"time": 1}) for source in ("bare.dat", "sheet.csv", "blanks.txt", frame)
    ]
    for log, inputs, outputs, options in [*logs, ("matrix.mat", 2, 3, {})]:
        identified = trimtab.identify(log, inputs, outputs, order=2, **options)
        assert (identified.rows, identified.Ts) == (600, 2), log
        assert np.array_equal(identified.A, expected.A), log


def test_identify_never_drops_rows_silently():
    lines = OVEN_LOG.read_text(encoding="utf-8").splitlines()

    def identify_with_replaced_line(index, *replacement):
        Path("log.csv").write_text(
            "\n".join([*lines[:index], *replacement, *lines[index + 1 :]]), encoding="utf-8"
        )
        return trimtab.identify("log.csv", 2, 3)

    assert "line 101, under `air`" in identify_with_replaced_line(100, "198,50,").notes[0]
    assert re.search("gaps.* before line 101", identify_with_replaced_line(100).notes[0])
    assert identify_with_replaced_line(1, "0,,95").rows == 599
    assert "resampled every 2 s" in identify_with_replaced_line(100, "197,50,90").notes[0]
    for line, message in [
        ("198,50,hot", "line 101: `hot` under `air`"),
        ("198,50,90,1", "line 101: .* 4 cells"),
    ]:
        with pytest.raises(InputError, match=message):
            identify_with_replaced_line(100, line)
    for columns, message in [
        ((2, 2), "twice"),
        ((2, 4), "no column 4"),
        (("fan", 3), "no column `fan`"),
    ]:
        with pytest.raises(InputError, match=message):
            trimtab.identify(OVEN_LOG, *columns)


@pytest.mark.parametrize(("name", "step"), [("Time [ms]", 100), ("time_us", 1e5), (None, None)])
def test_data_frame_time_column_has_unit(name, step):
    u = np.random.default_rng(0).normal(size=(200, 1))
    log = pd.DataFrame(
        {"u (V)": u[:, 0], "y": simulate_outputs(build_random_system(1, 1, 1), u)[:, 0]}
    )
    if name:
        log[name] = step * np.arange(200)
    else:
        log.index = pd.date_range("2027-01-01", periods=200, freq="100ms", tz="Europe/Oslo")
    identified = trimtab.identify(log, "u", "y")
    assert (identified.Ts, identified.inputs[0]["unit"]) == (0.1, "V")


def test_identify_reads_percentages_commented_header_and_case_sensitive_names():
    u = np.random.default_rng(0).integers(100, size=(200, 1))
    y = simulate_outputs(build_random_system(2, 1, 1), u).round(4)
    expected = trimtab.identify((u / 100, y / 100), order=2)
    rows = "".join(f"{a}%,{b}%\n" for a, b in zip(u.ravel(), y.ravel(), strict=True))
    Path("log.csv").write_text(f"#\tθ,T\n{rows}", encoding="utf-8")
    frame = pd.DataFrame({"T": y.ravel() / 100, "θ": u.ravel() / 100, "t": range(200)})
    for log in ("log.csv", frame):
        assert compute_impulse_error(trimtab.identify(log, "θ", "T", order=2), expected) < 1e-6


def test_episode_column_accepts_names():
    model = build_random_system(2, 1, 1)
    u = np.random.default_rng(0).normal(size=(2, 100, 1))
    y = np.ravel([simulate_outputs(model, episode_inputs) for episode_inputs in u])
    named, numbered = (
        trimtab.identify({"u": u.ravel(), "y": y, "run": np.repeat(labels, 100)}, "u", "y", order=2)
        for labels in (["cold", "warm"], [1, 2])
    )
    assert np.array_equal(named.A, numbered.A)
    assert compute_impulse_error(named, model) < 1e-6


@pytest.mark.parametrize(
    "convert", [pd.Series, lambda timestamps: timestamps.strftime("%d.%m.%Y %H:%M:%S")]
)
def test_data_frame_dates_convert_to_seconds(convert):
    u = np.random.default_rng(0).normal(size=(200, 1))
    timestamps = pd.date_range("2027-01-31 22:00", periods=200, freq="250s")
    log = pd.DataFrame({"u": u[:, 0], "y": simulate_outputs(build_random_system(1, 1, 1), u)[:, 0]})
    assert trimtab.identify(log.assign(time=convert(timestamps)), "u", "y", order=1).Ts == 250


def test_identify_writes_scenario_and_rejects_log_overwrite():
    Path("log.csv").write_bytes(OVEN_LOG.read_bytes())
    identified = trimtab.identify("log.csv", 2, 3, order=2, scenario="oven.toml")
    assert Path("oven.toml").read_text(encoding="utf-8").endswith(identified.scenario.text)
    for keyword in ("report", "scenario"):
        with pytest.raises(InputError, match="is an input"):
            trimtab.identify("log.csv", 2, 3, **{keyword: "log.csv"})
    assert Path("log.csv").read_bytes() == OVEN_LOG.read_bytes()


def test_identify_rejects_column_names_for_array_pair():
    with pytest.raises(InputError, match="name columns"):
        trimtab.identify((np.ones(50), np.ones(50)), time="t")
