//! NumPy's `.npz` files.

use std::io::{Cursor, Read};

use trimtab_linear::Matrix;

use super::{Entries, Entry, MAX_FILE_BYTES};

/// Parses each `.npy` member of a ZIP archive.
pub(super) fn read_archive(bytes: &[u8]) -> zip::result::ZipResult<Entries> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    let mut entries = Entries::new();
    let mut remaining_bytes = MAX_FILE_BYTES;
    for index in 0..archive.len() {
        let mut file = archive.by_index(index)?;
        let mut content = Vec::new();
        remaining_bytes = remaining_bytes
            .checked_sub(file.by_ref().take(remaining_bytes + 1).read_to_end(&mut content)? as u64)
            .ok_or_else(|| {
                std::io::Error::other(format!(
                    "it unpacks to more than the limit of {} MiB",
                    MAX_FILE_BYTES >> 20
                ))
            })?;
        let name = file.name()?.trim_end_matches(".npy").to_owned();
        let entry =
            parse_array(&content).map_err(|error| format!("is not a real matrix ({error})"));
        entries.insert(name + &describe_time_unit(&content).unwrap_or_default(), entry);
    }
    Ok(entries)
}

/// ` (ms)` for an array of `datetime64[ms]` or `timedelta64[ms]`, which is read as a count of that unit.
fn describe_time_unit(bytes: &[u8]) -> Option<String> {
    let dtype = npyz::NpyFile::new(bytes).ok()?.dtype().descr();
    let unit = dtype.split_once("8[")?.1.split_once(']')?.0;
    Some(format!(" ({})", if unit == "m" { "min" } else { unit }))
}

fn parse_array(bytes: &[u8]) -> std::io::Result<Entry> {
    let file = npyz::NpyFile::new(bytes)?;
    let is_column_major = file.order() == npyz::Order::Fortran;
    let dtype = file.dtype().descr();
    // A batch of one, as a vector environment gives, adds an axis in the middle.
    let (layers, rows, columns) = match *file.shape() {
        [] => (None, 1, 1),
        [rows] => (None, rows as usize, 1),
        [rows, columns] | [rows, 1, columns] => (None, rows as usize, columns as usize),
        [layers, rows, columns] if rows * columns > 0 => {
            (Some(layers as usize), rows as usize, columns as usize)
        }
        ref shape => return Err(std::io::Error::other(format!("its shape is {shape:?}"))),
    };
    macro_rules! read {
        ($($code:literal $number:ty),*) => {
            match dtype.trim_matches(['\'', '<', '>', '|', '=']) {
                $($code => file.data::<$number>().map_err(std::io::Error::other)?
                    .map(|value| value.map(|value| value as f64)).collect::<Result<Vec<_>, _>>()?,)*
                text if text.starts_with(['U', 'S']) => return Ok(Entry::Text(file.into_vec::<String>()?.join("\n"))),
                time if time.starts_with(['M', 'm']) => file.into_vec::<i64>()?.into_iter()
                    .map(|count| if count == i64::MIN { f64::NAN } else { count as f64 }).collect(),
                "b1" => file.into_vec::<bool>()?.into_iter().map(f64::from).collect(),
                _ => return Err(std::io::Error::other(format!("its type is {dtype:.40}"))),
            }
        };
    }
    let values = read!("f8" f64, "f4" f32, "i8" i64, "i4" i32, "i2" i16, "i1" i8, "u8" u64, "u4" u32, "u2" u16, "u1" u8);
    let count = layers.unwrap_or(1);
    let build_layer = |k: usize| {
        Matrix::from_fn(rows, columns, |i, j| {
            values[if is_column_major {
                (j * rows + i) * count + k
            } else {
                (k * rows + i) * columns + j
            }]
        })
    };
    Ok(layers.map_or_else(
        || Entry::Matrix(build_layer(0)),
        |_| Entry::Stack((0..count).map(build_layer).collect()),
    ))
}
