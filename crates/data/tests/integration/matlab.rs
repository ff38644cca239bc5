//! Level 5 MAT-files, which the tests encode themselves.

use std::io::Read;

use flate2::{Compression, read::ZlibEncoder};
use trimtab_data::arrays::Entry;

use crate::support::{assert_corruption_is_handled, assert_input_error, get_rows, load_arrays};

struct Encoder {
    is_big_endian: bool,
}

const LITTLE_ENDIAN: Encoder = Encoder { is_big_endian: false };

impl Encoder {
    fn encode_words(&self, words: &[u32]) -> Vec<u8> {
        let encode = if self.is_big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        words.iter().copied().flat_map(encode).collect()
    }

    fn encode_element(&self, kind: u32, content: &[u8]) -> Vec<u8> {
        let mut bytes = [&self.encode_words(&[kind, content.len() as u32]), content].concat();
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes
    }

    fn encode_integers(&self, values: &[u32]) -> Vec<u8> {
        self.encode_element(5, &self.encode_words(values))
    }

    fn encode_doubles(&self, values: &[f64]) -> Vec<u8> {
        let encode = if self.is_big_endian { f64::to_be_bytes } else { f64::to_le_bytes };
        self.encode_element(9, &values.iter().copied().flat_map(encode).collect::<Vec<_>>())
    }

    fn encode_array(&self, name: &str, flags: u32, shape: &[u32], content: &[Vec<u8>]) -> Vec<u8> {
        let head = [
            self.encode_integers(&[flags, 0]),
            self.encode_integers(shape),
            self.encode_element(1, name.as_bytes()),
        ];
        self.encode_element(14, &[head.concat(), content.concat()].concat())
    }

    /// A struct with scalar fields.
    fn encode_struct(&self, name: &str, fields: &[(&str, f64)]) -> Vec<u8> {
        let names: String = fields.iter().map(|(field, _)| format!("{field:\0<8}")).collect();
        let mut content =
            vec![self.encode_integers(&[8]), self.encode_element(1, names.as_bytes())];
        content.extend(fields.iter().map(|(_, value)| {
            self.encode_array("", 6, &[1, 1], &[self.encode_doubles(&[*value])])
        }));
        self.encode_array(name, 2, &[1, 1], &content)
    }

    fn compress(&self, element: &[u8]) -> Vec<u8> {
        let mut compressed = Vec::new();
        ZlibEncoder::new(element, Compression::fast()).read_to_end(&mut compressed).unwrap();
        [self.encode_words(&[15, compressed.len() as u32]), compressed].concat()
    }

    fn encode_file(&self, variables: &[Vec<u8>]) -> Vec<u8> {
        let version = if self.is_big_endian { b"\x01\0MI" } else { b"\0\x01IM" };
        [&[b' '; 124][..], version, &variables.concat()].concat()
    }

    fn encode_workspace(&self) -> Vec<u8> {
        let sparse = [
            self.encode_integers(&[1, 0]),
            self.encode_integers(&[0, 1, 2]),
            self.encode_doubles(&[7.0, 8.0]),
        ];
        self.encode_file(&[
            self.encode_array("A", 6, &[2, 2], &[self.encode_doubles(&[1.0, 3.0, 2.0, 4.0])]),
            self.compress(&self.encode_array("B", 6, &[2, 1], &[self.encode_element(2, &[5, 6])])),
            self.encode_array("Q", 5, &[2, 2], &sparse),
            self.encode_array("r", 6, &[1, 1], &[self.encode_doubles(&[0.05])]),
            self.encode_array("time", 4, &[1, 8], &[self.encode_element(16, b"discrete")]),
            self.encode_array(
                "z",
                0x806,
                &[1, 1],
                &[self.encode_doubles(&[0.0]), self.encode_doubles(&[1.0])],
            ),
            self.encode_array("cell", 1, &[0, 0], &[]),
            self.encode_struct("options", &[("Ts", 0.01)]),
        ])
    }
}

#[test]
fn workspace_is_read_in_both_byte_orders() {
    for is_big_endian in [false, true] {
        let arrays = load_arrays("mat", Encoder { is_big_endian }.encode_workspace()).unwrap();
        assert_eq!(
            arrays.names().collect::<Vec<_>>(),
            ["A", "B", "Q", "r", "time", "z", "cell", "options.Ts"]
        );
        assert_eq!(get_rows(&arrays, "A"), [[1.0, 2.0], [3.0, 4.0]]);
        assert_eq!(get_rows(&arrays, "B"), [[5.0], [6.0]]);
        assert_eq!(get_rows(&arrays, "Q"), [[0.0, 8.0], [7.0, 0.0]]);
        assert!(
            matches!(arrays.get_entry("time"), Some(Ok(Entry::Text(text))) if text == "discrete")
        );
        assert_input_error(arrays.get_matrix("z"), "is complex");
        assert_input_error(arrays.get_matrix("cell"), "is a cell or an object");
    }
}

#[test]
fn plant_struct_is_unpacked_unless_there_are_two() {
    let plants = ["first", "second"]
        .map(|name| LITTLE_ENDIAN.encode_struct(name, &[("A", 0.5), ("B", 2.0), ("Ts", 0.1)]));
    let arrays = load_arrays("mat", LITTLE_ENDIAN.encode_file(&plants[..1])).unwrap();
    assert_eq!(arrays.names().collect::<Vec<_>>(), ["time", "A", "B", "Ts"]);
    assert_eq!(get_rows(&arrays, "B"), [[2.0]]);
    assert_input_error(
        load_arrays("mat", LITTLE_ENDIAN.encode_file(&plants)),
        "both `first` and `second`",
    );
}

#[test]
fn unsupported_versions_and_oversized_matrices_are_rejected() {
    assert_input_error(load_arrays("mat", "MATLAB 7.3 MAT-file"), "version 7.3");
    assert_input_error(load_arrays("mat", "# Created by Octave"), "not a MAT-file");
    let huge = LITTLE_ENDIAN.encode_array("A", 5, &[1 << 20, 1 << 20], &[]);
    let arrays = load_arrays("mat", LITTLE_ENDIAN.encode_file(&[huge])).unwrap();
    assert_input_error(arrays.get_matrix("A"), "is too large");
}

#[test]
fn corrupted_mat_files_never_panic() {
    assert_corruption_is_handled(&LITTLE_ENDIAN.encode_workspace(), |bytes| {
        load_arrays("mat", bytes)
    });
}
