//! MATLAB's level 5 files, which versions 5 to 7 write: tagged elements, perhaps compressed, in either byte order.

mod structs;

use std::io::Read;

use flate2::read::ZlibDecoder;
use structs::{Fields, Value};
use trimtab_linear::Matrix;

use super::{Entries, Entry, MAX_FILE_BYTES};

const HEADER_BYTES: usize = 128;
/// The deepest nesting of structs that is read.
const MAX_DEPTH: usize = 16;
/// The bytes that each struct field counts towards the size limit, in addition to its content.
const FIELD_BYTES: usize = 128;
const DAMAGED: &str = "it is damaged or truncated";

/// Types of elements.
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
/// Classes of arrays, and their flags.
const STRUCT: u32 = 2;
const CHAR: u32 = 4;
const SPARSE: u32 = 5;
const LAST_NUMERIC: u32 = 15;
const OPAQUE: u32 = 17;
const CLASS_MASK: u32 = 0xff;
const LOGICAL: u32 = 0x200;
const COMPLEX: u32 = 0x800;

/// A cursor over a sequence of tagged elements.
struct ElementReader<'a> {
    bytes: &'a [u8],
    is_big_endian: bool,
}

/// The variables that have been read, and the remainder of the size limit.
struct Variables {
    values: Fields,
    remaining_bytes: usize,
}

/// Parses a whole file. The fields of structs get dotted names.
pub(super) fn read_variables(bytes: &[u8]) -> Result<Entries, String> {
    let is_big_endian = parse_byte_order(bytes)?;
    let mut file = ElementReader { bytes: &bytes[HEADER_BYTES..], is_big_endian };
    let mut variables =
        Variables { values: Fields::new(), remaining_bytes: MAX_FILE_BYTES as usize };
    while !file.bytes.is_empty() {
        let mut decompressed = Vec::new();
        let (mut kind, mut content) = file.read_element()?;
        if kind == COMPRESSED {
            ZlibDecoder::new(content.bytes)
                .take(MAX_FILE_BYTES)
                .read_to_end(&mut decompressed)
                .map_err(|_| DAMAGED)?;
            variables.reserve_bytes(decompressed.len() / 2)?;
            (kind, content) =
                ElementReader { bytes: &decompressed, is_big_endian }.read_element()?;
        }
        if kind == MATRIX {
            let variable = variables.read_array(content, 0)?;
            variables.values.extend(variable);
        }
    }
    structs::flatten_variables(variables.values)
}

/// Checks the version in the header, and returns whether the file is big-endian.
fn parse_byte_order(bytes: &[u8]) -> Result<bool, &'static str> {
    let is_hdf5 = bytes.starts_with(b"MATLAB 7.3")
        || bytes.starts_with(b"\x89HDF")
        || bytes.get(513..516) == Some(b"HDF");
    match bytes.get(HEADER_BYTES - 4..HEADER_BYTES) {
        Some(b"\0\x01IM") => Ok(false),
        Some(b"\x01\0MI") => Ok(true),
        _ if is_hdf5 => Err("it has version 7.3, which is HDF5"),
        _ => {
            Err("it is not a MAT-file of versions 5 to 7; it may be of version 4, or Octave's text")
        }
    }
}

impl<'a> ElementReader<'a> {
    /// Returns the type and the content of the next element.
    fn read_element(&mut self) -> Result<(u32, Self), &'static str> {
        let read_word = |offset: usize| {
            let bytes = *self.bytes.get(offset..)?.first_chunk()?;
            Some(if self.is_big_endian {
                u32::from_be_bytes(bytes)
            } else {
                u32::from_le_bytes(bytes)
            })
        };
        let (first, second) = read_word(0).zip(read_word(4)).ok_or(DAMAGED)?;
        // Up to four bytes share a word with their tag.
        let (kind, start, length) = if first >> 16 != 0 {
            (first & 0xffff, 4, first as usize >> 16)
        } else {
            (first, 8, second as usize)
        };
        let content = self.bytes.get(start..start + length).ok_or(DAMAGED)?;
        let end =
            if kind == COMPRESSED { start + length } else { (start + length).next_multiple_of(8) };
        self.bytes = self.bytes.get(end..).unwrap_or_default();
        Ok((kind, Self { bytes: content, ..*self }))
    }

    /// Reads the next element as numbers. An array may be stored in a narrower type than its class.
    fn read_numbers(&mut self) -> Result<Vec<f64>, &'static str> {
        let (kind, Self { bytes, is_big_endian }) = self.read_element()?;
        macro_rules! decode {
            ($($code:pat => $number:ty),*) => {
                match kind {
                    $($code => {
                        let from = if is_big_endian { <$number>::from_be_bytes } else { <$number>::from_le_bytes };
                        Ok(bytes.as_chunks().0.iter().map(|bytes| from(*bytes) as f64).collect())
                    })*
                    _ => Err(DAMAGED),
                }
            };
        }
        decode!(1 => i8, 2 | 16 => u8, 3 => i16, 4 | 17 => u16, 5 => i32, 6 | 18 => u32, 7 => f32, 9 => f64, 12 => i64, 13 => u64)
    }

    fn read_integers(&mut self) -> Result<Vec<usize>, &'static str> {
        Ok(self.read_numbers()?.into_iter().map(|count| count as usize).collect())
    }
}

fn decode_name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned()
}

impl Variables {
    fn reserve_bytes(&mut self, bytes: usize) -> Result<(), String> {
        self.remaining_bytes = self
            .remaining_bytes
            .checked_sub(bytes)
            .ok_or(format!("it unpacks to more than the limit of {} MiB", MAX_FILE_BYTES >> 20))?;
        Ok(())
    }

    /// Returns the name and the value of an array nested in `depth` structs, or `None` for an unset field.
    fn read_array(
        &mut self,
        mut array: ElementReader,
        depth: usize,
    ) -> Result<Option<(String, Value)>, String> {
        if array.bytes.is_empty() {
            return Ok(None);
        }
        let flags = *array.read_integers()?.first().ok_or(DAMAGED)? as u32;
        let mut shape =
            if flags & CLASS_MASK == OPAQUE { Vec::new() } else { array.read_integers()? };
        let array_name = decode_name(array.read_element()?.1.bytes);
        // Simulink logs an m×1 signal as m×1×N. Dropping a singleton axis keeps the order of the values.
        if let Some(axis) =
            shape.iter().position(|size| *size == 1 && shape.len() == 3 && depth > 0)
        {
            shape.remove(axis);
        }
        let entry = match (flags & CLASS_MASK, &shape[..]) {
            (STRUCT, _) if depth < MAX_DEPTH => {
                let count = shape.iter().fold(1, |count: usize, size| count.saturating_mul(*size));
                let elements = self.read_struct(array, count, depth)?;
                return Ok(Some((array_name, Value::Struct(elements))));
            }
            (CHAR, _) => Ok(Entry::Text(array.read_integers()?.into_iter().filter_map(|code| char::from_u32(code as u32)).collect())),
            (SPARSE..=LAST_NUMERIC, _) if flags & COMPLEX != 0 => Err("is complex".to_owned()),
            (SPARSE..=LAST_NUMERIC, &[rows, columns]) => match self.reserve_bytes(rows.saturating_mul(columns).saturating_mul(8)) {
                Ok(()) => Ok(Entry::Matrix(read_matrix(&mut array, flags, rows, columns)?)),
                Err(_) => Err(format!("is too large: {rows}×{columns}")),
            },
            (SPARSE..=LAST_NUMERIC, _) => Err(format!("has {} dimensions", shape.len())),
            _ => Err("is a cell or an object; save its matrices instead, as from [A, B, C, D] = ssdata(sys), or a timeseries' Time and Data".to_owned()),
        };
        Ok(Some((array_name, Value::Leaf(entry))))
    }

    /// The `count` elements of a struct array: the field names, then each element's fields in turn.
    fn read_struct(
        &mut self,
        mut array: ElementReader,
        count: usize,
        depth: usize,
    ) -> Result<Vec<Fields>, String> {
        let width = *array.read_integers()?.first().ok_or(DAMAGED)?;
        let names = array.read_element()?.1.bytes.chunks(width.max(1));
        let mut elements = Vec::new();
        for _ in (0..count).take_while(|_| names.len() > 0) {
            let mut fields = Fields::new();
            for field in names.clone().map(decode_name) {
                self.reserve_bytes(FIELD_BYTES + field.len())?;
                let value = self.read_array(array.read_element()?.1, depth + 1)?;
                fields.extend(value.map(|(_, value)| (field, value)));
            }
            elements.push(fields);
        }
        Ok(elements)
    }
}

/// Reads the values of a dense or sparse numeric array with these `flags`.
fn read_matrix(
    array: &mut ElementReader,
    flags: u32,
    rows: usize,
    columns: usize,
) -> Result<Matrix, &'static str> {
    if rows * columns == 0 {
        return Ok(Matrix::zeros(0, 0));
    }
    if flags & CLASS_MASK != SPARSE {
        let values = array.read_numbers()?;
        if values.len() != rows * columns {
            return Err(DAMAGED);
        }
        return Ok(Matrix::from_fn(rows, columns, |i, j| values[j * rows + i]));
    }
    let row_indices = array.read_integers()?;
    let column_starts = array.read_integers()?;
    if column_starts.len() <= columns || !column_starts.is_sorted() {
        return Err(DAMAGED);
    }
    let values =
        if flags & LOGICAL != 0 { vec![1.0; row_indices.len()] } else { array.read_numbers()? };
    let mut dense = Matrix::zeros(rows, columns);
    for j in 0..columns {
        for k in column_starts[j]..column_starts[j + 1] {
            let (i, value) =
                row_indices.get(k).filter(|i| **i < rows).zip(values.get(k)).ok_or(DAMAGED)?;
            dense[(*i, j)] = *value;
        }
    }
    Ok(dense)
}
