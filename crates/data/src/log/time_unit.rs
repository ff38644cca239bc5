//! Which names denote the time, and in which unit.

use crate::table::{extract_unit, normalise_name, strip_unit};

/// Spellings in lowercase, with `u` for µ, and their length in seconds.
const UNITS: [(&[&str], f64); 7] = [
    (&["s", "sec", "secs", "second", "seconds", "sek"], 1.0),
    (&["ms", "msec", "msecs", "milli", "millis", "millisec", "millisecond", "milliseconds"], 1e-3),
    (&["us", "usec", "usecs", "micro", "micros", "microsec", "microsecond", "microseconds"], 1e-6),
    (&["ns", "nsec", "nsecs", "nano", "nanos", "nanosec", "nanosecond", "nanoseconds"], 1e-9),
    (&["min", "mins", "minute", "minutes"], 60.0),
    (&["h", "hr", "hrs", "hour", "hours"], 3600.0),
    (&["d", "day", "days"], 86400.0),
];
/// A word that ends in one of these suggests a time.
const STEMS: [&str; 9] =
    ["time", "stamp", "elapsed", "date", "clock", "zeit", "tiempo", "tempo", "tijd"];
/// Names that are the time whatever the column holds, best first.
const CERTAIN_NAMES: [&str; 4] = ["time", "timestamp", "xvalue", "t"];

/// The unit of a time column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TimeUnit {
    /// The unit's length in seconds.
    Known(f64),
    /// The file states no unit.
    Absent,
    /// The file states an unknown unit, such as `ticks`.
    Unknown,
}

/// How strongly a name suggests the time, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// The name has this index in `CERTAIN_NAMES`.
    Certain(usize),
    /// Such as `elapsed` or `millis`: it is the time if it rises.
    Likely,
    /// Such as `T` or `T_h`, which may be a temperature: it is the time if it rises regularly.
    Possible,
}

fn parse_unit(word: &str) -> Option<f64> {
    UNITS.iter().find(|(spellings, _)| spellings.contains(&word)).map(|(_, seconds)| *seconds)
}

pub(super) fn list_units() -> impl Iterator<Item = (&'static str, f64)> {
    UNITS.iter().map(|(spellings, seconds)| (spellings[0], *seconds))
}

/// Lowercase words. U+FFFD is what a µ in Windows-1252 decodes to.
fn split_words(text: &str) -> Vec<String> {
    let text = text.to_lowercase().replace(['µ', 'μ', '\u{fffd}'], "u");
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|w| !w.is_empty())
        .map(str::to_owned)
        .collect()
}

/// A name without its unit, and the unit's seconds: `TimeUS`, `t/ms`, `time in min`, `millis`.
fn split_unit(name: &str) -> (String, Option<f64>) {
    let mut words = split_words(strip_unit(name));
    words.retain(|word| word != "in");
    let is_unit = |index: &usize| {
        parse_unit(&words[*index]).is_some()
            && (words[*index].len() > 1 || index + 1 == words.len())
    };
    if let Some(index) = (0..words.len()).rfind(is_unit) {
        let unit = parse_unit(&words.remove(index));
        return (words.concat(), unit);
    }
    // Without a separator, a single letter is a plural or part of a word: `times`, `th`.
    let joined = words.concat();
    let split_at = |(index, _): (usize, char)| {
        let (stem, suffix) = joined.split_at(index);
        let stem = stem.strip_suffix("in").unwrap_or(stem);
        let seconds = parse_unit(suffix).filter(|_| suffix.len() > 1)?;
        (stem == "t" && seconds <= 1.0 || STEMS.iter().any(|end| stem.ends_with(end)))
            .then(|| (stem.to_owned(), Some(seconds)))
    };
    let split = joined.char_indices().find_map(split_at);
    split.unwrap_or((joined, None))
}

/// The time unit that `unit` states, or else the one that `name` contains.
pub(super) fn read_time_unit(name: &str, unit: &str) -> TimeUnit {
    let words = split_words(unit);
    let has_factor =
        unit.contains(|c: char| c.is_ascii_digit()) && !words.contains(&"since".into());
    let first = words.iter().find(|word| *word != "in");
    match (first.and_then(|word| parse_unit(word)), split_unit(name).1) {
        _ if has_factor || words.len() > 1 && unit.contains('/') => TimeUnit::Unknown,
        (Some(seconds), _) | (None, Some(seconds)) => TimeUnit::Known(seconds),
        (None, None) if words.is_empty() => TimeUnit::Absent,
        (None, None) => TimeUnit::Unknown,
    }
}

/// `None` if neither the name nor the unit suggests a time.
pub(super) fn classify_time_name(name: &str, unit: &str) -> Option<Evidence> {
    let (stem, suffix) = split_unit(name);
    let has_time_unit = matches!(read_time_unit("", unit), TimeUnit::Known(_));
    if stem == "t" && !has_time_unit && !unit.is_empty() {
        return None;
    }
    let may_be_temperature = name.starts_with('T') && suffix.is_none_or(|seconds| seconds >= 1.0);
    if stem == "t" && !has_time_unit && (may_be_temperature || suffix > Some(1.0)) {
        return Some(Evidence::Possible);
    }
    if let Some(index) = CERTAIN_NAMES.iter().position(|certain| *certain == stem) {
        return Some(Evidence::Certain(index));
    }
    let is_likely = has_time_unit
        || STEMS.iter().any(|word| stem.contains(word))
        || stem == "tout"
        || stem.is_empty() && suffix.is_some() && normalise_name(name).len() > 1;
    is_likely.then_some(Evidence::Likely)
}

/// The period that a setting such as `Delta_X`, `Sample rate (kHz)` or `dt = 10 ms` states.
pub(super) fn parse_period_setting(name: &str, value: &str) -> Option<f64> {
    let value = value.trim().replace(',', ".");
    let number_end = value.rfind(|c: char| c.is_ascii_digit())? + 1;
    let number: f64 = value[..number_end].parse().ok()?;
    let unit = split_words(&format!("{} {}", &value[number_end..], extract_unit(name)));
    let unit = unit.first().map_or("", String::as_str);
    let name = normalise_name(name).replace("sampling", "sample");
    let period = match &name[..] {
        "ts" | "dt" | "deltax" | "increment" | "sampleinterval" | "sampleperiod" | "sampletime" => {
            number * if unit.is_empty() { 1.0 } else { parse_unit(unit)? }
        }
        "fs" | "samplerate" | "samplefrequency" => match unit {
            "" | "hz" | "sa" | "sps" | "samples" => 1.0 / number,
            "khz" | "ksa" | "ks" | "ksps" => 1e-3 / number,
            _ => None?,
        },
        _ => None?,
    };
    (period > 0.0 && period.is_finite()).then_some(period)
}
