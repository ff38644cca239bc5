//! Temporary files, and assertions that several modules share.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tempfile::NamedTempFile;
use trimtab_data::arrays::Arrays;
use trimtab_linear::to_nested_rows;
use trimtab_support::{Error, Result};

pub fn write_file(extension: &str, bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::with_suffix(format!(".{extension}")).unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

pub fn load_arrays(extension: &str, bytes: impl AsRef<[u8]>) -> Result<Arrays> {
    Arrays::load(write_file(extension, bytes).path())
}

pub fn get_rows(arrays: &Arrays, name: &str) -> Vec<Vec<f64>> {
    to_nested_rows(&arrays.require_matrix(name).unwrap())
}

#[track_caller]
pub fn assert_input_error<T>(result: Result<T>, expected: &str) {
    let Err(Error::Input { message, .. }) = result else {
        panic!("no input error; expected {expected}")
    };
    assert!(message.contains(expected), "{message}");
}

/// Asserts that `read` gives a value or an input error, and never panics, for randomly changed and
/// truncated copies of the valid file `bytes`; and that it rejects some of them.
pub fn assert_corruption_is_handled<T>(bytes: &[u8], read: impl Fn(&[u8]) -> Result<T>) {
    assert!(read(bytes).is_ok());
    let config = Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    };
    let changes = prop::collection::vec(any::<(Index, u8)>(), 1..4);
    let rejected_count = std::cell::Cell::new(0);
    let result =
        TestRunner::new(config).run(&(changes, any::<Option<Index>>()), |(changes, end)| {
            let mut corrupted = bytes.to_vec();
            changes.iter().for_each(|(index, byte)| *index.get_mut(&mut corrupted) = *byte);
            corrupted.truncate(end.map_or(bytes.len(), |end| end.index(bytes.len())));
            let error = read(&corrupted).err();
            rejected_count.set(rejected_count.get() + usize::from(error.is_some()));
            prop_assert!(matches!(error, None | Some(Error::Input { .. })), "{error:?}");
            Ok(())
        });
    result.unwrap();
    assert!(rejected_count.get() > 40, "{} files were rejected", rejected_count.get());
}
