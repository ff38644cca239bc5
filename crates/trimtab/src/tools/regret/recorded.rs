//! Disturbances from a log.

use crate::{Error, Result};
use trimtab_data::log::{Log, Source, Timing};

/// The disturbances of the `states`, step after step. Unless `columns` are given, they are called `w1`, …,
/// or as the states, or `w`; or the log has no others.
pub(super) fn read_disturbances(
    source: &Source,
    states: &[String],
    columns: &[String],
    period: Option<f64>,
    notes: &mut Vec<String>,
) -> Result<Vec<f64>> {
    let numbered =
        |prefix: &str| (1..=states.len()).map(|i| format!("{prefix}{i}")).collect::<Vec<_>>();
    let default_names = [numbered("w"), states.to_vec(), vec!["w".to_owned()]];
    let names: Vec<_> = default_names.iter().flatten().chain(columns).map(String::as_str).collect();
    let log = Log::open(source, &names, &Timing { period, ..Timing::default() })?;
    let named =
        default_names.into_iter().find(|names| names.iter().all(|name| log.has_column(name)));
    let all = log.has_only_signal_columns(states.len()).then(|| numbered(""));
    let help = format!("name a column for each of the {} states", states.len());
    let Some(columns) = (!columns.is_empty()).then(|| columns.to_vec()).or(named).or(all) else {
        return Err(Error::input(
            format!("it is not clear which columns of {} are the disturbances", log.origin()),
            help,
        ));
    };
    let segments = log.read_segments(&[columns])?;
    if segments.groups[0].len() != states.len() {
        return Err(Error::input(
            format!("there are {} columns of disturbances", segments.groups[0].len()),
            help,
        ));
    }
    notes.extend(segments.notes);
    notes.extend(segments.period.filter(|_| period.is_none()).map(|spacing| {
        format!("the log's rows are {spacing} s apart, and each is taken as one step")
    }));
    notes.extend((segments.values.len() > 1).then(|| "the log's stretches are joined".to_owned()));
    let rows = segments.values.iter().flat_map(|segment| segment[0].row_iter());
    Ok(rows.flat_map(|row| row.iter().copied()).collect())
}
