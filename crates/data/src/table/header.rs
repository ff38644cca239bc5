//! Detects a table's separator and header row.

use std::collections::HashSet;

use csv::StringRecord;

use super::records::{count_cells, count_numbers, is_comment, is_label, read_records};
use super::{BRACKETS, CellContent, normalise_name};

const SEPARATORS: [u8; 5] = *b",;\t| ";
/// The header must be among this many leading rows.
const MAX_PREAMBLE_ROWS: usize = 500;

pub(super) struct Header {
    pub(super) separator: u8,
    /// Empty names, if there is no header.
    pub(super) names: StringRecord,
    /// The number of rows before the body, including the header.
    pub(super) row_count: usize,
}

/// Removes the comment prefix (`#` or `%`) from a header row.
fn strip_comment_prefix(row: &StringRecord, separator: u8) -> StringRecord {
    let prefix_cell_count = usize::from(separator == b' ' && ["#", "%"].contains(&&row[0]));
    row.iter()
        .skip(prefix_cell_count)
        .map(|name| name.trim_start_matches(['#', '%', ' ']))
        .collect()
}

impl Header {
    /// Locates the header by the `expected` names, or by the numeric rows if at most one name occurs.
    pub(super) fn find(text: &str, expected: &[&str], content: CellContent) -> Self {
        let (match_count, by_names) = Self::find_by_names(text, expected);
        if match_count > 1 || content != CellContent::Numbers {
            return by_names;
        }
        let samples = SEPARATORS.into_iter().filter_map(|separator| Sample::read(text, separator));
        let best = samples.rev().max_by(|a, b| a.numeric_fraction.total_cmp(&b.numeric_fraction));
        best.and_then(|sample| sample.find_heading()).unwrap_or(by_names)
    }

    /// Returns the largest number of `expected` names in one row, and the heading at that row.
    fn find_by_names(text: &str, expected: &[&str]) -> (usize, Self) {
        let keys: Vec<_> = expected.iter().map(|name| normalise_name(name)).collect();
        let first_row = read_records(text, b',').next().unwrap_or_default();
        let mut best = Self { separator: b',', names: first_row, row_count: 1 };
        let mut best_count = 0;
        for separator in SEPARATORS {
            let rows: Vec<_> = read_records(text, separator).take(MAX_PREAMBLE_ROWS).collect();
            let mut is_before_data = false;
            for (index, names) in
                rows.iter().map(|row| strip_comment_prefix(row, separator)).enumerate()
            {
                let distinct: HashSet<_> = names.iter().map(normalise_name).collect();
                // `X_Value` begins LabVIEW's header, whatever the channels are called.
                let match_count = distinct.iter().filter(|name| keys.contains(name)).count()
                    + 2 * usize::from(names.get(0) == Some("X_Value"));
                // Preamble text may contain the names too, but its cell count differs from the last row's.
                let has_table_width =
                    separator != b' ' || rows.last().is_some_and(|last| last.len() == names.len());
                let number_count = count_numbers(&names);
                is_before_data &= number_count == 0 || is_label(&rows[index][0]);
                // A preamble may list the channels too: of equal rows, the last before the data is the header.
                let is_later_duplicate = is_before_data
                    && match_count == best_count
                    && index > best.row_count
                    && number_count == 0
                    && !is_comment(&rows[index]);
                if has_table_width && (match_count > best_count || is_later_duplicate) {
                    best = Self { separator, names, row_count: index + 1 };
                    best_count = match_count;
                    is_before_data = true;
                }
            }
        }
        (best_count, best)
    }
}

/// The first rows of a text, split at one candidate separator.
struct Sample {
    separator: u8,
    rows: Vec<StringRecord>,
    /// The row with the median count of numbers.
    typical_row: StringRecord,
    /// The fraction of that row's cells that are numbers.
    numeric_fraction: f64,
}

/// Whether `row` is `0, 1, 2, …`, which pandas writes as the header of unnamed columns.
fn is_index_sequence(row: &StringRecord) -> bool {
    row.iter().skip_while(|cell| cell.is_empty()).enumerate().all(|(i, cell)| cell == i.to_string())
}

impl Sample {
    /// Returns `None` unless `separator` gives numeric rows with several cells.
    fn read(text: &str, separator: u8) -> Option<Self> {
        let rows: Vec<_> = read_records(text, separator).take(2 * MAX_PREAMBLE_ROWS).collect();
        let mut numeric: Vec<_> =
            rows.iter().filter(|row| !is_comment(row) && count_numbers(row) > 0).collect();
        numeric.sort_by_key(|row| count_numbers(row));
        let typical_row = (*numeric.get(numeric.len() / 2)?).clone();
        let cell_count = count_cells(&typical_row);
        let numeric_fraction = count_numbers(&typical_row) as f64 / cell_count as f64;
        (cell_count > 1).then_some(Self { separator, rows, typical_row, numeric_fraction })
    }

    fn find_heading(&self) -> Option<Header> {
        let separator = self.separator;
        let first_data_row = (0..self.rows.len()).find(|index| self.is_data_row(*index))?;
        if let Some(index) = self.find_header_row(first_data_row) {
            let names = strip_comment_prefix(&self.rows[index], separator);
            return Some(Header { separator, names, row_count: index + 1 });
        }
        // Without a header, preceding rows with some missing values are data too.
        let is_incomplete_data = |row: &&StringRecord| {
            row.len() == self.typical_row.len() && count_numbers(row) > 0 && !is_comment(row)
        };
        let incomplete_count =
            self.rows[..first_data_row].iter().rev().take_while(is_incomplete_data).count();
        let names = std::iter::repeat_n("", count_cells(&self.typical_row)).collect();
        Some(Header { separator, names, row_count: first_data_row - incomplete_count })
    }

    fn is_data_row(&self, index: usize) -> bool {
        let row = &self.rows[index];
        let typical = &self.typical_row;
        let is_index_header = index == 0
            && is_index_sequence(row)
            && !is_index_sequence(typical)
            && typical.iter().any(|cell| cell.parse::<i64>().is_err());
        !is_comment(row)
            && 2 * count_numbers(row) > count_numbers(typical)
            && (!is_label(&row[0]) || is_label(&typical[0]))
            && !is_index_header
    }

    /// The last row of names before `first_data_row` that is as wide as the data.
    fn find_header_row(&self, first_data_row: usize) -> Option<usize> {
        let mut candidates = (0..first_data_row).rev().filter(|&index| {
            let row = &self.rows[index];
            count_cells(&strip_comment_prefix(row, self.separator))
                == count_cells(&self.typical_row)
                && (count_numbers(row) == 0 || (index == 0 && is_index_sequence(row)))
        });
        let last = candidates.next()?;
        // Two adjacent candidates may be the names and their units.
        let is_above_units = |&index: &usize| {
            index + 1 == last
                && ((self.separator != b' ' && !is_comment(&self.rows[index]))
                    || self.rows[last][0].starts_with(BRACKETS))
        };
        Some(candidates.next().filter(is_above_units).unwrap_or(last))
    }
}
