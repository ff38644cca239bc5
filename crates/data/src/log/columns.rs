//! Uniform access to the columns of a table or of named arrays.

use trimtab_linear::Matrix;

use super::Source;
use super::time_unit::parse_period_setting;
use crate::arrays::{Arrays, Entry};
use crate::table::{CellContent, INTERRUPT_CHECK_ROWS, Table, extract_unit, strip_unit};
use trimtab_support::validate::check_count;
use trimtab_support::{Error, Monitor, Result, Signal};

/// The content of a log. An entry is a column of a table, or an array.
pub(super) enum ColumnSource {
    Table(Table),
    Arrays(Arrays),
}

/// The values of one signal.
pub(super) struct Column {
    /// The index of the entry.
    pub(super) entry: usize,
    /// The index of the column within an array, or 0.
    pub(super) component: usize,
    pub(super) signal: Signal,
    pub(super) values: Vec<f64>,
}

impl ColumnSource {
    pub(super) fn open(source: &Source, expected: &[&str], monitor: &dyn Monitor) -> Result<Self> {
        match source {
            Source::Arrays(arrays) => Ok(Self::Arrays(arrays.clone())),
            Source::File(path) => {
                match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
                    Some("npz" | "mat" | "json") => Arrays::load(path).map(Self::Arrays),
                    Some("xlsx" | "xls" | "ods" | "parquet" | "npy" | "pkl") => Err(Error::input(
                        format!("cannot read {}", path.display()),
                        "save it as CSV, .npz or .mat",
                    )),
                    _ => Table::load_with_monitor(path, expected, CellContent::Numbers, monitor)
                        .map(Self::Table),
                }
            }
        }
    }

    pub(super) fn origin(&self) -> &str {
        match self {
            Self::Table(table) => &table.origin,
            Self::Arrays(arrays) => &arrays.origin,
        }
    }

    /// The index of the entry with the first of `names` that exists.
    pub(super) fn find_entry(&self, names: &[&str]) -> Result<Option<usize>> {
        match self {
            Self::Table(table) => table.find_column(names),
            // A workspace's `X` is not its `x`, unless the user asks for it.
            Self::Arrays(arrays) => names
                .iter()
                .find_map(|name| find_array(arrays, name, name.len() > 1).transpose())
                .transpose(),
        }
    }

    /// The index of a name, or of a table's column by its number.
    pub(super) fn require_entry(&self, name: &str) -> Result<usize> {
        match (self, name.trim().parse::<usize>()) {
            (Self::Table(table), Ok(number)) if (1..=table.column_count()).contains(&number) => {
                Ok(number - 1)
            }
            (Self::Table(table), Ok(_)) => Err(Error::input(
                format!("{} has no column {name}", table.origin),
                format!("column numbers are 1 to {}", table.column_count()),
            )),
            (Self::Table(table), _) => table.require_column(&[name]),
            (Self::Arrays(arrays), _) => find_array(arrays, name, true)?
                .map_or_else(|| arrays.require_matrix(name).map(|_| 0), Ok),
        }
    }

    /// The columns that `name` selects. Among arrays, a name selects all columns of one array, and a
    /// number selects one column of the only two-dimensional array.
    pub(super) fn select_columns(&self, name: &str, monitor: &dyn Monitor) -> Result<Vec<Column>> {
        let (Self::Arrays(arrays), Ok(number)) = (self, name.trim().parse::<usize>()) else {
            return self.read_columns(self.require_entry(name)?, monitor);
        };
        let is_wide = |(_, name): &(usize, &str)| {
            arrays.get_matrix(name).is_ok_and(|matrix| {
                matrix.is_some_and(|matrix| matrix.nrows().min(matrix.ncols()) > 1)
            })
        };
        let column = match arrays.names().enumerate().filter(is_wide).collect::<Vec<_>>()[..] {
            [(only, _)] => {
                self.read_columns(only, monitor)?.into_iter().nth(number.wrapping_sub(1))
            }
            _ => None,
        };
        column.map(|column| vec![column]).ok_or_else(|| {
            let help = format!(
                "a number needs one matrix that wide; or use the names {:.200}",
                arrays.names().collect::<Vec<_>>().join(", ")
            );
            Error::input(format!("{} has no column {number}", arrays.origin), help)
        })
    }

    fn read_columns(&self, index: usize, monitor: &dyn Monitor) -> Result<Vec<Column>> {
        let build_column = |component: usize, name: String, values| Column {
            entry: index,
            component,
            signal: Signal { name, unit: self.get_unit(index).to_owned(), angle: false },
            values,
        };
        match self {
            Self::Table(table) => {
                let read = |row: usize| match row.is_multiple_of(INTERRUPT_CHECK_ROWS)
                    && monitor.interrupted()
                {
                    true => Err(Error::Interrupted),
                    false => table.parse_number(row, index),
                };
                let values = (0..table.row_count()).map(read).collect::<Result<_>>()?;
                Ok(vec![build_column(0, table.format_label(index), values)])
            }
            Self::Arrays(arrays) => {
                let given = arrays.require_matrix(self.get_name(index))?;
                let is_wide = given.nrows() < given.ncols();
                let tall: Matrix = if is_wide { given.transpose().to_owned() } else { given };
                let name = match strip_unit(self.get_field_name(index)) {
                    field if field.parse::<usize>().is_ok() => strip_unit(self.get_name(index)),
                    field => field,
                };
                let format_label = |j: usize| {
                    if tall.ncols() == 1 { name.to_owned() } else { format!("{name}{}", j + 1) }
                };
                let parts = 0..tall.ncols();
                Ok(parts
                    .map(|j| build_column(j, format_label(j), tall.col_as_slice(j).to_vec()))
                    .collect())
            }
        }
    }

    /// The first column of an entry.
    pub(super) fn read_vector(&self, index: usize, monitor: &dyn Monitor) -> Result<Vec<f64>> {
        Ok(self.read_columns(index, monitor)?.swap_remove(0).values)
    }

    /// The cells of a column of text. Among arrays, such a column has a line for each row.
    pub(super) fn get_cells(&self, index: usize) -> Option<Vec<&str>> {
        match self {
            Self::Table(table) => {
                Some((0..table.row_count()).map(|row| table.get_text(row, index)).collect())
            }
            Self::Arrays(arrays) => match arrays.get_entry(self.get_name(index))? {
                Ok(Entry::Text(text)) => Some(text.split('\n').collect()),
                _ => None,
            },
        }
    }

    /// Whether an entry has values over time, and is not empty or a single setting.
    pub(super) fn has_series(&self, index: usize) -> bool {
        match self {
            Self::Table(table) => (0..table.row_count())
                .filter(|row| !table.get_text(*row, index).is_empty())
                .nth(1)
                .is_some(),
            Self::Arrays(arrays) => match arrays.get_entry(self.get_name(index)) {
                Some(Ok(Entry::Matrix(matrix))) => matrix.nrows() * matrix.ncols() > 1,
                Some(Ok(Entry::Text(text))) => text.contains('\n'),
                _ => false,
            },
        }
    }

    /// For each row, how often a column has changed up to it.
    pub(super) fn count_changes(
        &self,
        index: usize,
        row_count: usize,
        monitor: &dyn Monitor,
    ) -> Result<Vec<usize>> {
        let counts = match self.get_cells(index) {
            Some(cells) => count_changes(&cells),
            None => count_changes(&self.read_vector(index, monitor)?),
        };
        check_count(&format!("values of `{}`", self.get_name(index)), counts.len(), row_count)?;
        Ok(counts)
    }

    /// The name and the seconds of the period that the file states, in a preamble or as a scalar near the entry `neighbour`.
    pub(super) fn find_period(&self, neighbour: usize) -> Option<(&str, f64)> {
        match self {
            Self::Table(table) => table.settings.iter().find_map(|(name, value)| {
                Some((name.trim_matches(['#', '%', ' ']), parse_period_setting(name, value)?))
            }),
            Self::Arrays(arrays) => {
                let read_setting = |(index, name)| {
                    let field = self.get_field_name(index);
                    let Ok(Entry::Matrix(matrix)) = arrays.get_entry(name)? else { return None };
                    let value = (matrix.shape() == (1, 1)).then(|| matrix[(0, 0)].to_string())?;
                    Some((name, parse_period_setting(field, &value)?))
                };
                let entries = arrays
                    .names()
                    .enumerate()
                    .filter(|(index, _)| self.is_in_scope(*index, neighbour));
                let settings = entries.filter_map(read_setting);
                // A variable precedes a struct's field, and `Ts` precedes `dt`.
                settings.min_by_key(|(name, _)| {
                    (name.matches('.').count(), *name != "Ts", *name != "dt")
                })
            }
        }
    }

    pub(super) fn count_entries(&self) -> usize {
        match self {
            Self::Table(table) => table.column_count(),
            Self::Arrays(arrays) => arrays.names().count(),
        }
    }

    pub(super) fn get_name(&self, index: usize) -> &str {
        match self {
            Self::Table(table) => table.get_name(index),
            Self::Arrays(arrays) => arrays.names().nth(index).unwrap_or_default(),
        }
    }

    pub(super) fn get_unit(&self, index: usize) -> &str {
        match self {
            Self::Table(table) => table.get_unit(index),
            Self::Arrays(_) => extract_unit(self.get_name(index)),
        }
    }

    /// The name without the structs that hold it, and without its unit.
    pub(super) fn get_field_name(&self, index: usize) -> &str {
        let name = strip_unit(self.get_name(index));
        name.rsplit_once('.')
            .filter(|_| matches!(self, Self::Arrays(_)))
            .map_or(name, |(_, field)| field)
    }

    pub(super) fn has_structs(&self) -> bool {
        matches!(self, Self::Arrays(arrays) if arrays.names().any(|name| name.contains('.')))
    }

    /// Whether the entry `index` may describe `neighbour`: a field of an unrelated struct does not.
    pub(super) fn is_in_scope(&self, index: usize, neighbour: usize) -> bool {
        self.get_field_name(index) == strip_unit(self.get_name(index))
            || self.count_shared_structs(index, neighbour) > 0
    }

    /// The number of nested structs that hold both entries.
    pub(super) fn count_shared_structs(&self, first: usize, second: usize) -> usize {
        let [first, second] =
            [first, second].map(|index| strip_unit(self.get_name(index)).split('.'));
        first.zip(second).take_while(|(a, b)| a == b && matches!(self, Self::Arrays(_))).count()
    }

    pub(super) fn describe_row(&self, row: usize) -> String {
        match self {
            Self::Table(table) => format!("line {}", table.get_line_number(row)),
            Self::Arrays(_) => format!("row {}", row + 1),
        }
    }

    pub(super) fn build_row_error(&self, row: usize, cause: &str, help: &str) -> Error {
        Error::input(format!("{}, {}: {cause}", self.origin(), self.describe_row(row)), help)
    }
}

/// The entry with this name, or else the only one whose dotted name ends in it.
fn find_array(arrays: &Arrays, name: &str, ignores_case: bool) -> Result<Option<usize>> {
    if let Some(index) = arrays.names().position(|other| other == name.trim()) {
        return Ok(Some(index));
    }
    let name = strip_unit(name);
    for (is_field, is_case_ignored) in [(false, false), (true, false), (false, true), (true, true)]
    {
        let matches = |other: &str| {
            other == name || is_case_ignored && ignores_case && other.eq_ignore_ascii_case(name)
        };
        let is_found = |(_, other): &(usize, &str)| match strip_unit(other) {
            path if is_field => path.match_indices('.').any(|(dot, _)| matches(&path[dot + 1..])),
            path => matches(path),
        };
        match arrays.names().enumerate().filter(is_found).collect::<Vec<_>>()[..] {
            [] => {}
            [(index, _)] => return Ok(Some(index)),
            [(_, first), (_, second), ..] => {
                let message = format!("{} has both `{first}` and `{second}`", arrays.origin);
                return Err(Error::input(
                    message,
                    format!("name one of them in place of `{name}`"),
                ));
            }
        }
    }
    Ok(None)
}

fn count_changes<T: PartialEq>(values: &[T]) -> Vec<usize> {
    let runs = values.chunk_by(|a, b| a == b).enumerate();
    runs.flat_map(|(count, run)| std::iter::repeat_n(count, run.len())).collect()
}
