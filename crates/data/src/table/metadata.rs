//! The rows around a table's data: a preamble, rows of units, instrument settings and a footer.

use csv::StringRecord;

use super::numbers::is_number;
use super::records::{is_label, is_missing};
use super::{BRACKETS, CellContent};

/// The format of a table's data rows, inferred from a sample.
pub(super) struct Layout {
    content: CellContent,
    /// For each column, whether most of its cells are numbers.
    is_numeric: Vec<bool>,
    /// Whether data rows commonly begin with a word.
    has_row_labels: bool,
}

impl Layout {
    pub(super) fn infer(sample: &[StringRecord], width: usize, content: CellContent) -> Self {
        // Settings come first, so the second half of the sample is data.
        let data = &sample[sample.len() / 2..];
        let is_numeric = |column: usize| {
            let cells = data.iter().filter_map(|record| record.get(column));
            let cells = cells.filter(|cell| !is_missing(cell));
            2 * cells.clone().filter(|cell| is_number(cell)).count() > cells.count()
        };
        let label_count = data.iter().filter(|record| is_label(&record[0])).count();
        Self {
            content,
            is_numeric: (0..width).map(is_numeric).collect(),
            has_row_labels: 2 * label_count > data.len(),
        }
    }

    /// Whether a row holds units or is a horizontal rule. Columns without data, such as an oscilloscope's `Increment`, may hold numbers.
    pub(super) fn is_unit_row(&self, record: &StringRecord) -> bool {
        match self.content {
            CellContent::Numbers => {
                let cells = record.iter().zip(&self.is_numeric);
                let mut cells = cells.filter(|(_, is_numeric)| **is_numeric).map(|(cell, _)| cell);
                let has_text = !record.iter().any(is_number) || !cells.clone().all(is_missing);
                has_text && !cells.any(is_number)
            }
            CellContent::Names => record
                .iter()
                .all(|cell| cell.starts_with(BRACKETS) || cell.trim_matches(['-', '=']).is_empty()),
        }
    }

    /// Whether a row is a setting or a remark, such as `Range,10,10` or `End of data`.
    pub(super) fn is_labelled_row(&self, record: &StringRecord) -> bool {
        self.content == CellContent::Numbers && !self.has_row_labels && is_label(&record[0])
    }
}

/// The key and the value of a row such as `Delta_X,0.001`, `Sample rate,2,kHz` or `# dt = 10 ms`.
pub(super) fn parse_setting(record: &StringRecord, separator: u8) -> Option<(String, String)> {
    let cells: Vec<_> = record.iter().filter(|cell| !cell.is_empty()).collect();
    let line = cells.join(&char::from(separator).to_string());
    let (key, rest) = line.split_once([':', '=']).or(line.split_once(char::from(separator)))?;
    let mut values = rest.split(char::from(separator)).map(str::trim).filter(|v| !v.is_empty());
    let value = values.next()?;
    let unit = values.next().filter(|cell| is_label(cell) && is_number(value));
    Some((key.to_owned(), format!("{value} {}", unit.unwrap_or_default())))
}

/// Whether a row belongs to the header that LabVIEW repeats before each segment of an `.lvm` file.
pub(super) fn is_segment_header(record: &StringRecord, header: &StringRecord) -> bool {
    header.get(0) == Some("X_Value") && is_label(&record[0])
}
