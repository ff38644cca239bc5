//! Checks of arguments that every job shares.

use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::{Error, Result};

/// Checks that `count`, the number of `items`, is from 1 to `max`.
pub fn check_count_range(items: &str, count: u64, max: u64) -> Result<()> {
    if (1..=max).contains(&count) {
        return Ok(());
    }
    Err(Error::input(format!("{count} {items} is out of range"), format!("ask for 1 to {max}")))
}

/// Checks that `count`, the number of `items`, equals `expected`.
pub fn check_count(items: &str, count: usize, expected: usize) -> Result<()> {
    if count == expected {
        return Ok(());
    }
    Err(Error::input(format!("there are {count} {items}"), format!("there must be {expected}")))
}

/// Checks that `tolerance` is 0 or more.
pub fn check_tolerance(tolerance: f64) -> Result<()> {
    if tolerance >= 0.0 {
        Ok(())
    } else {
        Err(Error::input(
            format!("a tolerance of {tolerance} is out of range"),
            "it must be 0 or more",
        ))
    }
}

/// Parses the enum variant whose serialised name is `text`, in any letter case.
///
/// # Errors
/// If there is no such variant. The message lists the valid names.
pub fn parse_enum<T: DeserializeOwned>(text: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(text.trim().to_lowercase().into_deserializer())
}
