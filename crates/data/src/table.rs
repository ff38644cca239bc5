//! Tables in delimited text, as spreadsheets and instruments write them.

mod header;
mod metadata;
mod numbers;
mod records;

use std::path::Path;

use csv::StringRecord;
use header::Header;
use metadata::{Layout, is_segment_header, parse_setting};
use numbers::{is_number, parse_cell, requires_decimal_comma};
use records::{is_comment, is_missing, read_records};

use trimtab_support::files::read_limited;
use trimtab_support::{Error, Monitor, Result, Silent};

const MAX_BYTES: u64 = 1 << 29;
/// The number of rows from which the layout and the usual precision are inferred.
const SAMPLE_ROWS: usize = 200;
/// The number of rows between two checks for interruption.
pub(crate) const INTERRUPT_CHECK_ROWS: usize = 1 << 14;

/// What most cells of a table hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CellContent {
    /// Numbers, so a first row without any number holds units.
    Numbers,
    /// Labels, such as the names of states.
    Names,
}

/// The header and the data rows of a file. Rows and columns are indexed from 0.
pub struct Table {
    /// The file's name in error messages.
    pub origin: String,
    names: Vec<String>,
    /// Each column's unit, from brackets in its name or from the row under the header. It may be empty.
    units: Vec<String>,
    /// A column with exactly one of these names matches no other name.
    expected: Vec<String>,
    /// The cells in row-major order.
    cells: StringRecord,
    /// The line number of each row.
    lines: Vec<u64>,
    /// Whether some number can only be read with a decimal comma.
    has_decimal_comma: bool,
    /// Keys and values from the preamble, and from the rows between the header and the data.
    pub(crate) settings: Vec<(String, String)>,
    /// Descriptions of the skipped rows, other than comments and headers.
    pub(crate) notes: Vec<String>,
    /// The file's last cell, if no line break follows it: the writer may have stopped within it.
    pub(crate) unterminated_cell: Option<String>,
}

const BRACKETS: [char; 4] = ['(', '[', ')', ']'];

/// `speed` for `speed (m/s)`.
pub(crate) fn strip_unit(name: &str) -> &str {
    name.split(BRACKETS).next().unwrap_or_default().trim()
}

/// `m/s` for `speed (m/s)`, and empty for a name without brackets.
pub(crate) fn extract_unit(name: &str) -> &str {
    name.find(BRACKETS).map_or("", |offset| name[offset..].trim().trim_matches(BRACKETS))
}

/// A name without its unit, its letter case and its punctuation.
pub(crate) fn normalise_name(name: &str) -> String {
    let bare = strip_unit(name).replace(['\'', '′'], "next");
    bare.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Table {
    /// Reads the file at `path`. The `expected` column names help to locate the header.
    ///
    /// # Errors
    /// If the file cannot be read, or a row has more cells than the header.
    pub fn load(path: &Path, expected: &[&str], content: CellContent) -> Result<Self> {
        Self::load_with_monitor(path, expected, content, &Silent)
    }

    pub(crate) fn load_with_monitor(
        path: &Path,
        expected: &[&str],
        content: CellContent,
        monitor: &dyn Monitor,
    ) -> Result<Self> {
        let origin = path.display().to_string();
        let bytes = read_limited(path, MAX_BYTES).map_err(|error| {
            Error::input(format!("cannot read {origin}: {error}"), "give a CSV file")
        })?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        // A logger that loses power leaves the rest of its last block zeroed.
        let text = text.trim_end_matches(['\0', '\x1a']);
        let Header { separator, names: header, row_count: header_row_count } =
            Header::find(text, expected, content);
        let preamble = read_records(text, separator).take(header_row_count.saturating_sub(1));
        let mut table = Self {
            origin,
            names: header.iter().map(str::to_owned).collect(),
            units: header.iter().map(|name| extract_unit(name).to_owned()).collect(),
            expected: expected.iter().map(|name| (*name).to_owned()).collect(),
            cells: StringRecord::new(),
            lines: Vec::new(),
            has_decimal_comma: false,
            settings: preamble.filter_map(|record| parse_setting(&record, separator)).collect(),
            notes: Vec::new(),
            unterminated_cell: None,
        };
        let read_body = || {
            read_records(text, separator).skip(header_row_count).filter(|record| {
                *record != header && !is_comment(record) && !is_segment_header(record, &header)
            })
        };
        let sample: Vec<_> = read_body().take(SAMPLE_ROWS).collect();
        let layout = Layout::infer(&sample, header.len(), content);
        let subheader_row_count = table.read_subheadings(&sample, &layout, separator);
        let records = read_body().skip(subheader_row_count);
        let last_records = table.read_data(records, &layout, monitor)?;
        if let (CellContent::Numbers, Some(last_records)) = (content, last_records)
            && !text.trim_end_matches([' ', '\t']).ends_with(['\n', '\r'])
        {
            table.drop_truncated_row(&last_records);
        }
        Ok(table)
    }

    /// Takes units and settings from the rows before the first data row. Returns their number.
    fn read_subheadings(
        &mut self,
        sample: &[StringRecord],
        layout: &Layout,
        separator: u8,
    ) -> usize {
        let is_subheading =
            |record: &&StringRecord| layout.is_unit_row(record) || layout.is_labelled_row(record);
        let subheadings: Vec<_> = sample.iter().take_while(is_subheading).collect();
        let mut has_units = false;
        for record in &subheadings {
            self.settings.extend(parse_setting(record, separator));
            if !layout.is_unit_row(record) && record.iter().any(is_number) {
                let line = record.position().map_or(0, csv::Position::line);
                self.notes.push(format!(
                    "line {line} begins with `{:.40}`, and is skipped as a setting",
                    &record[0]
                ));
            }
            if has_units || !layout.is_unit_row(record) {
                continue;
            }
            for ((name, unit), cell) in self.names.iter().zip(&mut self.units).zip(*record) {
                let label = cell.trim_matches(BRACKETS).trim_matches(['-', '=']);
                has_units |= !label.is_empty();
                if is_number(cell) {
                    self.settings.push((name.clone(), cell.to_owned()));
                } else if unit.is_empty() {
                    label.clone_into(unit);
                }
            }
        }
        subheadings.len()
    }

    /// Appends the rows, without a footer. Returns the last two, unless a footer follows them.
    fn read_data(
        &mut self,
        records: impl Iterator<Item = StringRecord>,
        layout: &Layout,
        monitor: &dyn Monitor,
    ) -> Result<Option<[StringRecord; 2]>> {
        let mut footer = Vec::new();
        let mut last = [StringRecord::new(), StringRecord::new()];
        for (index, record) in records.enumerate() {
            if index % INTERRUPT_CHECK_ROWS == 0 && monitor.interrupted() {
                return Err(Error::Interrupted);
            }
            // Labelled rows are data if another data row follows them.
            if layout.is_labelled_row(&record) && footer.len() < SAMPLE_ROWS {
                footer.push(record);
                continue;
            }
            footer.drain(..).try_for_each(|record| self.push_row(&record))?;
            self.push_row(&record)?;
            last = [std::mem::take(&mut last[1]), record];
        }
        let Some(first) = footer.first().and_then(StringRecord::position) else {
            return Ok(Some(last));
        };
        self.notes
            .push(format!("the rows from line {} on are a footer, and are skipped", first.line()));
        Ok(None)
    }

    fn push_row(&mut self, record: &StringRecord) -> Result<()> {
        self.lines.push(record.position().map_or(0, csv::Position::line));
        let width = self.column_count();
        if record.iter().skip(width).any(|cell| !cell.is_empty()) {
            let cause = format!("it has {} cells, and the header has {width}", record.len());
            return Err(self.build_row_error(
                self.row_count() - 1,
                &cause,
                "quote each cell that holds the separator",
            ));
        }
        self.has_decimal_comma |= record.iter().any(requires_decimal_comma);
        (0..width).for_each(|column| self.cells.push_field(record.get(column).unwrap_or_default()));
        Ok(())
    }

    /// Drops an unterminated last line that has lost cells, or the end of a number.
    fn drop_truncated_row(&mut self, [previous, last]: &[StringRecord; 2]) {
        if previous.is_empty() {
            return;
        }
        let row = self.row_count() - 1;
        let column = last.len().min(self.column_count()) - 1;
        let cell = self.get_text(row, column);
        let count_decimals = |cell: &str| cell.find(['.', ',']).map_or(0, |mark| cell.len() - mark);
        let mut earlier =
            (row.saturating_sub(SAMPLE_ROWS)..row).map(|row| self.get_text(row, column));
        let is_shortened = earlier.clone().all(is_number)
            && (!is_number(cell)
                || row >= 10 && earlier.all(|other| count_decimals(other) > count_decimals(cell)));
        if last.len() < previous.len() || is_shortened {
            self.notes.push(format!("line {} is cut off, and is skipped", self.lines[row]));
            self.lines.pop();
        } else {
            self.unterminated_cell = Some(cell.to_owned());
        }
    }

    /// The number of data rows.
    pub fn row_count(&self) -> usize {
        self.lines.len()
    }

    /// The index of the column with the first of `names` that exists. An exact match precedes one
    /// that ignores letter case and punctuation.
    ///
    /// # Errors
    /// If several columns match that name.
    pub fn find_column(&self, names: &[&str]) -> Result<Option<usize>> {
        let find_matches = |is_match: &dyn Fn(&str) -> bool| {
            (0..self.names.len()).filter(|index| is_match(&self.names[*index])).collect::<Vec<_>>()
        };
        let is_expected =
            |header: &str| self.expected.iter().any(|name| name == strip_unit(header));
        for name in names {
            let mut matches = find_matches(&|header| strip_unit(header) == *name);
            if matches.is_empty() {
                matches = find_matches(&|header| {
                    normalise_name(header) == normalise_name(name) && !is_expected(header)
                });
            }
            if matches.len() > 1 {
                let message =
                    format!("{} has {} columns called `{name}`", self.origin, matches.len());
                return Err(Error::input(message, "rename or remove all but one"));
            }
            if let Some(index) = matches.pop() {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// The index of the column with the first of `names` that exists.
    ///
    /// # Errors
    /// If no column matches, or several do.
    pub fn require_column(&self, names: &[&str]) -> Result<usize> {
        self.find_column(names)?.ok_or_else(|| {
            Error::input(
                format!("{} has no column `{}`", self.origin, names[0]),
                match self.names.concat().is_empty() {
                    true => "it has no header, so give the columns by number".to_owned(),
                    false => format!("its header has: {:.300}", self.names.join(", ")),
                },
            )
        })
    }

    /// The header cell of `column`, including any unit.
    pub fn get_name(&self, column: usize) -> &str {
        &self.names[column]
    }

    /// The unit of `column`, which is empty if the file gives none.
    pub fn get_unit(&self, column: usize) -> &str {
        &self.units[column]
    }

    /// A column's name without its unit, or else its number.
    pub(crate) fn format_label(&self, column: usize) -> String {
        match strip_unit(&self.names[column]) {
            name if name.is_empty() || name.parse::<usize>().is_ok() => {
                format!("column {}", column + 1)
            }
            name => name.to_owned(),
        }
    }

    /// The number of columns.
    pub fn column_count(&self) -> usize {
        self.names.len()
    }

    pub(crate) fn get_line_number(&self, row: usize) -> u64 {
        self.lines[row]
    }

    /// The names of the columns that are not `used`.
    pub fn list_unused_names(&self, used: &[usize]) -> Vec<&str> {
        (0..self.names.len())
            .filter(|index| !used.contains(index))
            .map(|index| self.get_name(index))
            .filter(|name| !name.is_empty())
            .collect()
    }

    /// The text of a cell, without surrounding spaces.
    pub fn get_text(&self, row: usize, column: usize) -> &str {
        &self.cells[row * self.names.len() + column]
    }

    /// Parses a cell as a number, a fraction or a percentage. A missing value is NaN.
    ///
    /// # Errors
    /// If the cell is not a number, or its decimal mark is ambiguous.
    pub fn parse_number(&self, row: usize, column: usize) -> Result<f64> {
        let cell = self.get_text(row, column);
        if is_missing(cell) {
            return Ok(f64::NAN);
        }
        parse_cell(cell, self.has_decimal_comma).ok_or_else(|| {
            let cause = format!(
                "`{cell:.40}` under `{:.40}` is not clearly a number",
                self.format_label(column)
            );
            self.build_row_error(
                row,
                &cause,
                "write numbers, with one decimal mark throughout, and no mark between thousands",
            )
        })
    }

    /// An input error that names the file and the line of `row`.
    pub fn build_row_error(&self, row: usize, cause: &str, help: &str) -> Error {
        Error::input(format!("{}, line {}: {cause}", self.origin, self.lines[row]), help)
    }
}

/// Formats a CSV file with the header `names`.
///
/// # Panics
/// If a row does not have a cell for each name.
pub fn format_csv<R: IntoIterator<Item = String>>(
    names: &[String],
    rows: impl Iterator<Item = R>,
) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer
        .write_record(names)
        .and_then(|()| rows.into_iter().try_for_each(|row| writer.write_record(row)))
        .expect("each row has a cell for each name");
    writer.into_inner().expect("writing to a Vec cannot fail")
}
