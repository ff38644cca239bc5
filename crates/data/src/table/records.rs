//! The records of a delimited text, and the classification of their cells.

use csv::{ReaderBuilder, StringRecord, Trim};

use super::numbers::is_number;

const MISSING_VALUES: [&str; 12] =
    ["", "na", "n/a", "#n/a", "null", "none", "<na>", "-nan(ind)", "nan(ind)", "-", "--", "---"];

/// The non-empty records, each with its line number. Runs of spaces count as one separator.
pub(super) fn read_records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    let bytes = text.as_bytes();
    let mut offset = 0;
    let mut line = 1;
    let records = builder.from_reader(bytes).into_records().flatten();
    records.filter(|record| !record.as_slice().is_empty()).map(move |mut record| {
        // The reader's position precedes the `\n` of a CRLF and any blank lines, so lines are counted here.
        let mut position = record.position().expect("the reader sets it").clone();
        while offset < position.byte() as usize || matches!(bytes.get(offset), Some(b'\r' | b'\n'))
        {
            let is_lone_return = bytes[offset] == b'\r' && bytes.get(offset + 1) != Some(&b'\n');
            line += u64::from(bytes[offset] == b'\n' || is_lone_return);
            offset += 1;
        }
        if separator == b' ' {
            record = record.iter().flat_map(str::split_whitespace).collect();
        }
        position.set_line(line);
        record.set_position(Some(position));
        record
    })
}

pub(super) fn is_comment(record: &StringRecord) -> bool {
    let errors = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"];
    record[0].starts_with(['#', '%', '`'])
        && !errors.iter().any(|error| error.eq_ignore_ascii_case(&record[0]))
}

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING_VALUES.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether a cell is a word such as `Samples`, and not a value, a date or a marker for a missing value.
pub(super) fn is_label(cell: &str) -> bool {
    cell.starts_with(|c: char| c.is_alphabetic() || c == '*')
        && !is_missing(cell)
        && !is_number(cell)
}

pub(super) fn count_numbers(record: &StringRecord) -> usize {
    record.iter().filter(|cell| is_number(cell)).count()
}

/// The number of cells, excluding trailing empty ones.
pub(super) fn count_cells(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| cell.is_empty()).count()
}
