//! Time columns, periods, row order and resampling.

use std::f64::consts::{PI, TAU};
use std::path::PathBuf;

use rand::RngExt;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use trimtab_data::log::{Log, Sampling, SegmentedLog, Source, Timing};
use trimtab_support::{Result, Signal};

fn write_log(bytes: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

fn read_file(
    path: impl Into<PathBuf>,
    names: [&str; 2],
    period: Option<f64>,
) -> Result<SegmentedLog> {
    let timing = Timing { period, ..Timing::default() };
    Log::open(&Source::File(path.into()), &names, &timing)?
        .read_segments(&names.map(|name| vec![name.to_owned()]))
}

fn read_text(text: impl AsRef<[u8]>, period: Option<f64>) -> Result<SegmentedLog> {
    read_file(write_log(text).path(), ["u", "y"], period)
}

/// A table with these times, `u = k` and `y = 2k` in row `k`.
fn format_table(
    time_name: &str,
    times: impl IntoIterator<Item = impl std::fmt::Display>,
) -> String {
    let rows = times.into_iter().enumerate().map(|(k, time)| format!("{time},{k},{}\n", 2 * k));
    format!("{time_name},u,y\n{}", rows.collect::<String>())
}

fn get_column(log_data: &SegmentedLog, group: usize) -> Vec<f64> {
    log_data.values.iter().flat_map(|segment| segment[group].col_as_slice(0)).copied().collect()
}

/// Asserts one segment with `u = k` and `y = 2k`.
#[track_caller]
fn assert_unchanged(log_data: Result<SegmentedLog>, period: f64, row_count: usize, context: &str) {
    let log_data = log_data.unwrap_or_else(|error| panic!("{context}: {error}"));
    let expected: Vec<_> = (0..row_count).map(|k| k as f64).collect();
    assert!(
        (log_data.period.unwrap_or(0.0) / period - 1.0).abs() < 1e-4,
        "{context}: {:?}",
        log_data.period
    );
    assert_eq!(
        (log_data.values.len(), get_column(&log_data, 0)),
        (1, expected.clone()),
        "{context}"
    );
    assert_eq!(
        get_column(&log_data, 1),
        expected.iter().map(|k| 2.0 * k).collect::<Vec<_>>(),
        "{context}"
    );
}

#[track_caller]
fn assert_rejected(log_data: Result<SegmentedLog>, expected: &str) {
    let message = log_data.err().expect("it is rejected").to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn time_unit_is_read_from_any_usual_spelling() {
    let spellings = [
        (1e-6, "TimeUS|time_us|Time (µs)|t/μs|time [usec]|micros|TIMESTAMP_US|timeInMicroseconds"),
        (
            1e-3,
            "TimeMS|t/ms|time ms|Time [ms]|time (mS)|millis|time_boot_ms|T (ms)|tms|Zeit in ms|T_ms",
        ),
        (1e-9, "timestamp_ns|t [ns]"),
        (1.0, "time|t|T|seconds|Time(s)|time/s|Elapsed Time|t_s|Test Time (sec)|Dauer [s]|tout"),
        (60.0, "time (min)|Time_min|t/min|minutes|elapsed_minutes"),
        (3600.0, "time [h]|t/h|Time in hours|time_hr"),
        (86400.0, "time (days)"),
    ];
    for (seconds, names) in spellings {
        for name in names.split('|') {
            assert_unchanged(
                read_text(format_table(name, (0..9).map(|k| 4 * k)), None),
                4.0 * seconds,
                9,
                name,
            );
        }
    }
    let rows = b"0,0,0\n4,1,2\n";
    assert_unchanged(
        read_text([b"Time,u,y\nms,V,V\n", &rows[..]].concat(), None),
        4e-3,
        2,
        "row of units",
    );
    assert_unchanged(
        read_text([b"Time (\xb5s),u,y\n", &rows[..]].concat(), None),
        4e-6,
        2,
        "Windows-1252",
    );
}

#[test]
fn temperatures_and_durations_are_not_the_time() {
    for name in ["T", "T_h", "T (°C)", "loop_time_ms", "Ts"] {
        let log_data =
            read_text(format_table(name, [20, 21, 21, 25, 24, 20, 22, 21]), None).unwrap();
        assert_eq!((log_data.period, get_column(&log_data, 0).len()), (None, 8), "{name}");
    }
}

#[test]
fn ambiguous_time_unit_is_rejected_unless_period_is_given() {
    let columns = [
        ("timestamp", 13.55e6, 1e4, 0.01),
        ("time", 0.0, 250.0, 0.25),
        ("time (ticks)", 0.0, 32.0, 0.004),
        ("time", 46396.5, 2.0 / 86400.0, 2.0),
    ];
    for (name, start, step, period) in columns {
        let text = format_table(name, (0..9).map(|k| start + step * f64::from(k)));
        assert_rejected(read_text(&text, None), "how many seconds");
        assert_unchanged(read_text(&text, Some(period)), period, 9, name);
    }
    for (start, step, period) in [(0.0, 900.0, 900.0), (1.8e12, 20.0, 0.02), (1.8e15, 5e3, 0.005)] {
        let text = format_table("timestamp", (0..9).map(|k| start + step * f64::from(k)));
        assert_unchanged(read_text(text, None), period, 9, "whole minutes, or Unix time");
    }
    assert_rejected(
        read_text(format_table("time (ms)", [0, 10, 20]), Some(0.02)),
        "are 0.01 apart",
    );
}

#[test]
fn dates_are_read_unless_their_order_changes_a_step() {
    let columns = [
        (2.0, "1/9/2027 11:59:58 AM|1/9/2027 12:00:00 PM|1/9/2027 12:00:02 PM"),
        (2.0, "31.01.2027 23:59:58|01.02.2027 00:00:00|01.02.2027 00:00:02"),
        (2.0, "1/31/27 23:59:58|2/1/27 0:00:00|2/1/27 0:00:02"),
        (60.0, "2027/01/09 23:59|2027/01/10 00:00|2027/01/10 00:01"),
        (0.5, "09-Jan-2027 23:59:59.5|10-Jan-2027 00:00:00.0|10-Jan-2027 00:00:00.5"),
        (1.0, "2027-03-28T01:59:59+01:00|2027-03-28T03:00:00+02:00|2027-03-28T03:00:01+02:00"),
        (1.0, "23:59:59|00:00:00|00:00:01"),
        (1.0, "24:59:59|25:00:00|25:00:01"),
        (0.1, "59:59.9|00:00.0|00:00.1"),
        (86400.0, "2027-02-28|2027-03-01|2027-03-02"),
    ];
    for (period, cells) in columns {
        assert_unchanged(read_text(format_table("Time", cells.split('|')), None), period, 3, cells);
    }
    let midnight =
        format_table("Time", ["1/9/2027 23:59:58", "1/10/2027 0:00:00", "1/10/2027 0:00:02"]);
    assert_rejected(
        read_text(&midnight, None),
        "line 3: the step to `1/10/2027 0:00:00` depends on whether the day",
    );
    assert_unchanged(read_text(&midnight, Some(2.0)), 2.0, 3, "midnight");
    let two_fields = format_table("Time", ["05:30", "05:31", "05:32"]);
    assert_rejected(read_text(&two_fields, None), "how many seconds");
    assert_unchanged(read_text(&two_fields, Some(60.0)), 60.0, 3, "hours and minutes");
}

#[test]
fn rounded_and_coarse_clocks_cause_no_resampling() {
    let rounded = (0..300).map(|k| format!("{:.2}", f64::from(k) / 30.0));
    assert_unchanged(read_text(format_table("t", rounded), None), 1.0 / 30.0, 300, "30 Hz");
    assert_unchanged(
        read_text(format_table("t", (3..303).map(|k| k / 10)), None),
        0.1,
        300,
        "10 rows a tick",
    );
}

#[test]
fn rows_are_sorted_by_time_and_last_duplicate_is_kept() {
    let repeated = "t,u,y\n0,0,0\n1,7,2\n1,1,2\n2,2,4\n3,3,6\n";
    let swapped = "t,u,y\n0,0,0\n1,1,2\n3,3,6\n2,2,4\n4,4,8\n5,5,10\n";
    let reversed = "t,u,y\n3,3,6\n2,2,4\n1,1,2\n0,0,0\n";
    for (text, row_count) in [(repeated, 4), (swapped, 6), (reversed, 4)] {
        assert_unchanged(read_text(text, None), 1.0, row_count, text);
    }
    let restarted = read_text(format_table("t", (0..20).chain(5..25)), None).unwrap();
    assert_eq!((restarted.values.len(), restarted.start_times), (2, vec![0.0, 0.0]));
}

#[test]
fn resampling_keeps_the_integral_of_the_input() {
    // For an integrator, y⁺ − y is the period times the mean input, at any instants.
    let mut stream = ChaCha8Rng::seed_from_u64(1);
    let mut text = "t,u,y\n".to_owned();
    let [mut time, mut y, mut u] = [0.0; 3];
    for row in 0..400 {
        u = if row % 5 == 0 { stream.random_range(-1.0..1.0) } else { u };
        text += &format!("{time},{u},{y}\n");
        let step = stream.random_range(0.05..0.15);
        time += step;
        y += step * u;
    }
    let log_data = read_text(text, None).unwrap();
    let period = log_data.period.unwrap();
    let [u, y] = [0, 1].map(|group| get_column(&log_data, group));
    assert!(log_data.values.len() == 1 && (period - 0.1).abs() < 0.005);
    for row in 1..y.len() {
        assert!((y[row] - y[row - 1] - period * u[row - 1]).abs() < 1e-9, "row {row}");
    }
}

#[test]
fn angles_and_quaternions_are_interpolated_along_shortest_arc() {
    let mut text = "t,u,angle,q1,q2,q3,q4\n".to_owned();
    for row in 0..200 {
        let time = 0.1 * f64::from(row) + 0.03 * f64::from(row * row).sin();
        let angle = (2.0 * time + PI) % TAU - PI;
        let sign = if row % 3 == 0 { 1.0 } else { -1.0 };
        text += &format!("{time},0,{angle},0,0,{},{}\n", sign * time.sin(), sign * time.cos());
    }
    let file = write_log(text);
    let names = ["u", "angle", "q1", "q2", "q3", "q4"];
    let signals = names.map(|name| Signal {
        name: name.to_owned(),
        unit: String::new(),
        angle: name == "angle",
    });
    let signals = signals.each_ref();
    let log = Log::open(&Source::File(file.path().into()), &names, &Timing::default()).unwrap();
    let log_data =
        log.read_signals(&signals[..1], &signals[1..], &[1], Sampling::default()).unwrap();
    let outputs = &log_data.values[0][1];
    assert!(outputs.nrows() > 190);
    for row in 0..outputs.nrows() {
        let time = row as f64 * log_data.period.unwrap();
        assert!((outputs[(row, 0)] - 2.0 * time).abs() < 1e-9);
        assert!((outputs[(row, 3)] - time.sin()).hypot(outputs[(row, 4)] - time.cos()) < 1e-3);
    }
}

#[test]
fn gaps_are_bridged_only_if_the_input_is_known_or_they_are_frequent() {
    let format_rows = |keeps: fn(&i32) -> bool, input: fn(i32) -> i32| {
        let rows = (0..200).filter(keeps).map(|k| format!("{k},{},{}\n", input(k), 2 * k));
        format!("t,u,y\n{}", rows.collect::<String>())
    };
    let expected: Vec<_> = (0..200).map(|k| f64::from(2 * k)).collect();
    for text in [format_rows(|k| *k != 50, |k| k / 100), format_rows(|k| k % 7 != 5, |k| k)] {
        let log_data = read_text(text, None).unwrap();
        assert_eq!((log_data.period, get_column(&log_data, 1)), (Some(1.0), expected.clone()));
    }
    assert_eq!(read_text(format_rows(|k| *k != 50, |k| k), None).unwrap().start_times, [0.0, 51.0]);
    assert_eq!(
        read_text(format_rows(|k| !(50..70).contains(k), |_| 1), None).unwrap().start_times,
        [0.0, 70.0]
    );

    let rows = (0..41)
        .map(|k| if k % 4 == 0 { format!("{k},{k},{}\n", 2 * k) } else { format!("{k},{k},\n") });
    assert_unchanged(
        read_text(format!("t,u,y\n{}", rows.collect::<String>()), None),
        1.0,
        41,
        "a slower sensor",
    );
}

#[test]
fn preambles_give_the_period_and_footers_are_skipped() {
    let segment = "Channels\t2\t\t\nSamples\t2\t2\t\nX_Dimension\tTime\tTime\t\nDelta_X\t0,002\t0,002\t\n***End_of_Header***\t\t\t\nX_Value\tu\ty\tComment\n";
    let texts = [
        format!(
            "LabVIEW Measurement\t\nTime\t12:00:00\n\n{segment}\t0\t0\n\t1\t2\n\t\n{segment}\t2\t4\n"
        ),
        "X,u,y,Start,Increment,\nSequence,Volt,Volt,-1e-3,2e-3\n0,0,0,\n1,1,2,\n2,2,4,\n"
            .to_owned(),
        "# Sample rate: 0.5 kHz\nu,y\n0,0\n1,2\n2,4\nEnd of data\n".to_owned(),
        "Channel,u,y\nSample Interval,2,ms\nIndex,u,y\nRange,10,10\n0,0,0\n1,1,2\n2,2,4\n"
            .to_owned(),
        "X,u,y\nSecond,Volt,Volt\n-0.002,0,0\n0,1,2\n0.002,2,4\n0.004,3".to_owned(),
    ];
    for text in texts {
        assert_unchanged(read_text(&text, None), 0.002, 3, &text);
    }
}

#[test]
fn line_numbers_count_every_kind_of_line_ending() {
    for ending in ["\n", "\r\n", "\r"] {
        let text = "Rig 2\n\nt,u,y\n0,0,0\n\n\n1,hot,2\n2,2,4\n".replace('\n', ending);
        assert_rejected(read_text(text, None), "line 7: `hot`");
    }
}

#[test]
fn matlab_structs_are_read_as_logs() {
    let directory = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/data");
    let read_structs = |names| read_file(directory.join("structs.mat"), names, None);
    for (names, period) in [
        (["drive", "motor.speed"], 0.25),
        (["force", "Position"], 0.1),
        (["left", "right"], 0.5),
        (["duty", "samples.speed"], 0.02),
    ] {
        assert_unchanged(read_structs(names), period, 6, names[0]);
    }
    assert_rejected(
        read_structs(["drive", "speed"]),
        "both `nested.motor.speed` and `samples.speed`",
    );
    assert_rejected(read_structs(["left", "position"]), "two different times");
}

#[test]
#[cfg(feature = "npz")]
fn numpy_dates_give_the_period() {
    let log_data =
        read_file(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/dates.npz"), ["u", "y"], None)
            .unwrap();
    assert_eq!((log_data.period, log_data.values.len()), (Some(0.5), 2));
}

#[test]
fn text_dialects_give_identical_columns() {
    let texts = [
        "\u{feff}Oven 3; a test\r\n\r\nTime;U;Y\r\ns;%;°C\r\n0,0;0;0\r\n;;\r\n0,5;1;2\r\n1,0;2;4\r\n",
        "# a heater\n# t u y\n0   0   0\n0.5   1   2\n1   2   4\n",
        "\ttime [ms]\tu\ty\n0\t0\t0\t0\n1\t500\t1\t2\n2\t1000\t2\t4\n",
        "t,u,y,remark\n2027-01-31 23:59:59.5,0,0,ok\n2027-02-01 00:00:00,1,2,ok\n2027-02-01 00:00:00.5,2,4,ok\n",
        "#\tt,u,y\n0,0%,0\n0.5,100%,4/2\n1,200%,4\n",
    ];
    for text in texts {
        assert_unchanged(read_text(text, None), 0.5, 3, text);
    }
    let headerless = write_log("0 \t0\n1 \t2\n2 \t4\n");
    assert_unchanged(read_file(headerless.path(), ["1", "2"], Some(0.5)), 0.5, 3, "no header");
}

#[test]
fn dropped_and_invalid_rows_are_reported_with_their_line() {
    let table = format_table("t", 0..200);
    let read_with_row =
        |row: &str| read_text(table.replace("\n99,99,198\n", &format!("\n{row}\n")), None);
    for (row, expected) in [
        ("99,99,", "line 101, under `y`"),
        ("", "gaps in its time; the first is before line 102"),
        ("98.5,99,198", "resampled every 1 s"),
    ] {
        let notes = read_with_row(row).unwrap().notes.concat();
        assert!(notes.contains(expected), "{notes}");
    }
    assert_rejected(read_with_row("99,99,hot"), "line 101: `hot` under `y`");
    assert_rejected(read_with_row("99,99,198,1"), "line 101: it has 4 cells");
}

#[test]
fn duplicate_and_unknown_columns_are_rejected() {
    let file = write_log(format_table("t", 0..9));
    for (names, expected) in
        [(["2", "u"], "twice"), (["2", "4"], "no column 4"), (["fan", "3"], "no column `fan`")]
    {
        assert_rejected(read_file(file.path(), names, None), expected);
    }
}

#[test]
fn episode_labels_split_the_log() {
    let text = "run,u,y\ncold,0,0\ncold,1,2\nwarm,2,4\nwarm,3,6\nwarm,4,8\n";
    let segments = read_text(text, None).unwrap().values;
    assert_eq!(segments.iter().map(|groups| groups[0].nrows()).collect::<Vec<_>>(), [2, 3]);
}

#[test]
fn names_that_differ_only_in_case_are_distinct_columns() {
    let file = write_log("T,θ,t\n0,0,0\n2,1,3\n4,2,6\n");
    assert_unchanged(read_file(file.path(), ["θ", "T"], None), 3.0, 3, "T and t");
}
