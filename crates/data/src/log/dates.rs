//! Dates and times of day, as spreadsheets and loggers write them.

use jiff::Timestamp;
use jiff::civil::Date;

use super::time_unit::TimeUnit;

const DAY: f64 = 86400.0;
/// For a date whose separators have become spaces. Those that begin with the year need its four digits.
const DATE_FORMATS: [&str; 8] = [
    "%Y %m %d", "%Y %b %d", "%m %d %Y", "%d %m %Y", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y",
];

pub(super) enum DateError {
    /// The cell in this row cannot be parsed.
    Unreadable(usize),
    /// The step to this row depends on whether the day or the month comes first.
    Ambiguous(usize),
}

/// Whether a cell is written as a date or a time of day, and not as a number.
pub(super) fn is_date_or_time(cell: &str) -> bool {
    cell.contains(':') || DATE_FORMATS.iter().any(|format| parse_date(cell, format).is_some())
}

/// The time of each cell, NaN for an empty one, and its unit. With `has_period`, an ambiguous order of day and month is
/// the one without jumps.
pub(super) fn parse_times(
    cells: &[&str],
    has_period: bool,
) -> Result<(Vec<f64>, TimeUnit), DateError> {
    let first = cells.iter().find(|cell| !cell.is_empty()).copied().unwrap_or_default();
    let is_clock_only = split_cell(first).0.is_empty();
    let mut interpretations = Vec::new();
    let mut failed_row = 0;
    for format in &DATE_FORMATS[..if is_clock_only { 1 } else { DATE_FORMATS.len() }] {
        let parse = |(row, cell): (usize, &&str)| match cell.is_empty() {
            true => Ok(f64::NAN),
            false => parse_cell(cell, format, is_clock_only).ok_or(row),
        };
        match cells.iter().enumerate().map(parse).collect::<Result<Vec<_>, _>>() {
            // An ISO date reads the same in every format.
            Ok(times) if first.parse::<Date>().is_ok() => return Ok((times, TimeUnit::Known(1.0))),
            Ok(times) => interpretations.push(times),
            Err(row) => failed_row = failed_row.max(row),
        }
    }
    let find_longest_step =
        |times: &[f64]| times.windows(2).map(|pair| (pair[1] - pair[0]).abs()).fold(0.0, f64::max);
    interpretations.sort_by(|a, b| find_longest_step(a).total_cmp(&find_longest_step(b)));
    let mut interpretations = interpretations.into_iter();
    let mut times = interpretations.next().ok_or(DateError::Unreadable(failed_row))?;
    for other in interpretations.filter(|_| !has_period) {
        let differs = |row: &usize| {
            ((times[*row] - times[row - 1]) - (other[*row] - other[row - 1])).abs() > 1.0
        };
        (1..times.len()).find(differs).map_or(Ok(()), |row| Err(DateError::Ambiguous(row)))?;
    }
    let is_short = is_clock_only && first.matches(':').count() == 1 && !first.ends_with(['M', 'm']);
    match (is_short, first.contains(['.', ','])) {
        // 05:30 may be hours and minutes, or minutes and seconds.
        (true, false) => return Ok((times, TimeUnit::Unknown)),
        (true, true) => unwrap_clock(&mut times, 3600.0),
        (false, _) if is_clock_only => unwrap_clock(&mut times, DAY),
        (false, _) => {}
    }
    Ok((times, TimeUnit::Known(1.0)))
}

/// Continues a clock that passes from the last quarter of its `cycle` to the first, as at midnight.
fn unwrap_clock(times: &mut [f64], cycle: f64) {
    let mut previous = f64::NAN;
    let mut offset = 0.0;
    for time in times.iter_mut().filter(|time| time.is_finite()) {
        if previous < cycle && previous - *time > 0.75 * cycle {
            offset += cycle;
        }
        previous = *time;
        *time += offset;
    }
}

/// The date and the time of day; either may be empty.
fn split_cell(cell: &str) -> (&str, &str) {
    let Some(colon) = cell.find(':') else { return (cell, "") };
    let (date, _) =
        cell.split_at(cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    (date.trim_end_matches([' ', ',', 'T', '_']), &cell[date.len()..])
}

/// Seconds since 1970, or since midnight.
fn parse_cell(cell: &str, date_format: &str, is_clock_only: bool) -> Option<f64> {
    if let Ok(timestamp) = cell.parse::<Timestamp>() {
        return Some(timestamp.as_duration().as_secs_f64());
    }
    let (date, clock) = split_cell(cell);
    let days = match date.strip_suffix(" days").or(date.strip_suffix(" day")) {
        _ if is_clock_only => date.is_empty().then_some(0.0)?,
        // A pandas `Timedelta`.
        Some(count) => count.parse().ok()?,
        None => parse_date(date, date_format)?,
    };
    Some(days * DAY + if clock.is_empty() { 0.0 } else { parse_clock(clock, is_clock_only)? })
}

/// Days since 1970.
fn parse_date(text: &str, format: &str) -> Option<f64> {
    let parts: Vec<_> = text.split(['/', '.', '-', ',', ' ']).filter(|p| !p.is_empty()).collect();
    let year_digits = parts.get(if format.starts_with("%Y") { 0 } else { 2 })?.len();
    let has_year = year_digits == 4 || year_digits == 2 && !format.starts_with("%Y");
    let date =
        Date::strptime(format, parts.join(" ")).ok().filter(|_| has_year && parts.len() == 3)?;
    Some(date.duration_since(Date::constant(1970, 1, 1)).as_secs_f64() / DAY)
}

/// Seconds, from `13:05:00.25`, `1:05 PM` or `13:05:00:250`. Without a date, two fields are minutes and seconds.
fn parse_clock(text: &str, is_clock_only: bool) -> Option<f64> {
    let text = text.to_ascii_lowercase().replace(',', ".");
    let (digits, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let fields: Vec<_> = digits.trim().split(':').collect();
    let parse = |field: &&str| field.parse::<f64>().ok().filter(|value| *value >= 0.0);
    let (hours, minutes, seconds) = match fields.iter().map(parse).collect::<Option<Vec<_>>>()?[..]
    {
        [minutes, seconds] if is_clock_only && suffix.is_empty() => {
            return (seconds < 60.0).then_some(60.0 * minutes + seconds);
        }
        [hours, minutes] => (hours, minutes, 0.0),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        [hours, minutes, seconds, ms] if fields[3].len() == 3 => {
            (hours, minutes, seconds + 1e-3 * ms)
        }
        _ => return None,
    };
    let hours = match &suffix.replace('.', "")[..] {
        "am" if hours <= 12.0 => hours % 12.0,
        "pm" if hours <= 12.0 => hours % 12.0 + 12.0,
        "" | "z" | "utc" | "gmt" => hours,
        _ => return None,
    };
    (minutes < 60.0 && seconds < 61.0).then_some(3600.0 * hours + 60.0 * minutes + seconds)
}
