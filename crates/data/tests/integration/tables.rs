//! Delimited text.

use trimtab_data::log::{Log, Source, Timing};
use trimtab_data::table::{CellContent, Table, format_csv};

use crate::support::{assert_corruption_is_handled, assert_input_error, write_file};

fn load_table(bytes: impl AsRef<[u8]>, content: CellContent) -> Table {
    Table::load(write_file("csv", bytes).path(), &["a", "b"], content).unwrap()
}

#[test]
fn format_csv_round_trips_separators_and_quotes() {
    let rows = [["x, y", "say \"no\""], ["left", "right"]];
    let bytes =
        format_csv(&["a", "b"].map(String::from), rows.iter().map(|row| row.map(String::from)));
    let table = load_table(bytes, CellContent::Names);
    assert_eq!([0, 1].map(|row| [0, 1].map(|column| table.get_text(row, column))), rows);
}

#[test]
fn parse_number_reads_decimal_commas_but_rejects_thousands_separators() {
    let table = load_table("a (m);b\n0,5;25%\n−3;1/8\n1.000;n/a\n", CellContent::Numbers);
    let values = [0, 1].map(|row| [0, 1].map(|column| table.parse_number(row, column).unwrap()));
    assert_eq!(values, [[0.5, 0.25], [-3.0, 0.125]]);
    assert_eq!(table.get_unit(0), "m");
    assert!(table.parse_number(2, 1).unwrap().is_nan());
    assert_input_error(table.parse_number(2, 0), "line 4: `1.000`");
}

#[test]
fn find_column_ignores_punctuation_and_rejects_duplicates() {
    let table = load_table("a,b,Next State,c,c\n1,2,3,4,5\n", CellContent::Numbers);
    assert_eq!(table.find_column(&["missing", "next_state"]).unwrap(), Some(2));
    assert_input_error(table.find_column(&["c"]), "2 columns called `c`");
    assert_input_error(table.require_column(&["d"]), "no column `d`");
}

#[test]
fn corrupted_logs_never_panic() {
    let rows: String = (0..12).map(|k| format!("0,{k:02};{k},25;−{k},5;a\r\n")).collect();
    let text = format!("Rig 2\r\n\r\nTime (s);U;Y;run\r\n{rows}");
    assert_corruption_is_handled(text.as_bytes(), |bytes| {
        let file = write_file("csv", bytes);
        Log::open(&Source::File(file.path().into()), &["u", "y"], &Timing::default())?
            .read_segments(&["u", "y"].map(|name| vec![name.to_owned()]))
    });
}
