//! NumPy archives, which the tests encode themselves.

use std::io::{Cursor, Write};

use trimtab_data::arrays::Entry;
use trimtab_linear::to_nested_rows;
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::support::{assert_corruption_is_handled, assert_input_error, get_rows, load_arrays};

fn encode_archive() -> Vec<u8> {
    let members = [
        ("A", ">f4", "True", "(2, 2)", [1_f32, 3.0, 2.0, 4.0].map(f32::to_be_bytes).concat()),
        ("B", "<i8", "False", "(2,)", [5_i64, -6].map(i64::to_le_bytes).concat()),
        ("R", "<f8", "False", "()", 0.5_f64.to_le_bytes().to_vec()),
        ("batch", "|b1", "False", "(2, 1, 2)", vec![1, 0, 1, 1]),
        ("P", "|u1", "False", "(2, 2, 2)", (0..8).collect()),
        ("time", "<U2", "False", "()", b"o\0\0\0k\0\0\0".to_vec()),
        ("z", "<c16", "False", "()", vec![0; 16]),
    ];
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, dtype, fortran_order, shape, data) in members {
        let header = format!(
            "{{'descr': '{dtype}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n"
        );
        let length = (header.len() as u16).to_le_bytes();
        archive.start_file(format!("{name}.npy"), SimpleFileOptions::default()).unwrap();
        archive
            .write_all(&[&b"\x93NUMPY\x01\0"[..], &length, header.as_bytes(), &data].concat())
            .unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn archive_is_read_for_each_dtype_order_and_rank() {
    let arrays = load_arrays("npz", encode_archive()).unwrap();
    assert_eq!(get_rows(&arrays, "A"), [[1.0, 2.0], [3.0, 4.0]]);
    assert_eq!(get_rows(&arrays, "B"), [[5.0], [-6.0]]);
    assert_eq!(get_rows(&arrays, "R"), [[0.5]]);
    assert_eq!(get_rows(&arrays, "batch"), [[1.0, 0.0], [1.0, 1.0]]);
    let Some(Ok(Entry::Stack(stack))) = arrays.get_entry("P") else { panic!("P is not a stack") };
    assert_eq!(to_nested_rows(&stack[1]), [[4.0, 5.0], [6.0, 7.0]]);
    assert!(matches!(arrays.get_entry("time"), Some(Ok(Entry::Text(text))) if text == "ok"));
    assert_input_error(arrays.get_matrix("z"), "is not a real matrix");
}

#[test]
fn corrupted_archives_never_panic() {
    assert_corruption_is_handled(&encode_archive(), |bytes| load_arrays("npz", bytes));
}
