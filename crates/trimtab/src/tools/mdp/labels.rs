//! The names of states and actions in a table.

use indexmap::IndexSet;
use trimtab_data::table::Table;

use crate::Result;

/// The key by which names are compared. Integers are compared by value, single letters with their
/// case, and longer names without it.
pub(super) fn normalise_label(name: &str) -> String {
    match name.trim_end_matches(".0").parse::<i64>() {
        Ok(integer) => integer.to_string(),
        Err(_) if name.chars().count() > 1 => name.to_lowercase(),
        Err(_) => name.to_owned(),
    }
}

/// The distinct names in some columns: sorted if all are integers, otherwise in order of
/// appearance.
pub(super) struct Labels {
    pub(super) names: Vec<String>,
    /// The index in `names` of each cell, column after column.
    pub(super) indices: Vec<usize>,
}

impl Labels {
    pub(super) fn read(table: &Table, columns: &[usize]) -> Result<Self> {
        let row_count = table.row_count();
        let list_cells = || {
            columns.iter().flat_map(|column| (0..row_count).map(|row| table.get_text(row, *column)))
        };
        if let Some(index) = list_cells().position(str::is_empty) {
            return Err(table.build_row_error(
                index % row_count,
                "a state or an action is missing",
                "fill it in on every row",
            ));
        }
        if let Some(index) =
            list_cells().position(|cell| cell.contains(char::REPLACEMENT_CHARACTER))
        {
            return Err(table.build_row_error(
                index % row_count,
                "a name is not in UTF-8",
                "save the file as CSV in UTF-8",
            ));
        }
        if let Some(integers) =
            list_cells().map(|cell| normalise_label(cell).parse().ok()).collect::<Option<Vec<_>>>()
        {
            return Ok(Self::from_integers(&integers));
        }
        let mut keys = IndexSet::new();
        let mut names = Vec::new();
        let intern = |cell: &str| {
            let (index, is_new) = keys.insert_full(normalise_label(cell));
            names.extend(is_new.then(|| cell.to_owned()));
            index
        };
        let indices = list_cells().map(intern).collect();
        Ok(Self { names, indices })
    }

    fn from_integers(integers: &[i64]) -> Self {
        let mut sorted = integers.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let indices = integers
            .iter()
            .map(|integer| sorted.partition_point(|other| other < integer))
            .collect();
        Self { names: sorted.iter().map(i64::to_string).collect(), indices }
    }

    /// Whether the names are 0, 1, 2 and so on.
    pub(super) fn is_identity(&self) -> bool {
        self.names.iter().enumerate().all(|(index, name)| *name == index.to_string())
    }
}
