//! The built-in scenarios, which are ordinary scenario files from `examples/`.

use trimtab_support::{Error, Result};

/// A scenario that can be named instead of a path.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// The scenario's name, which is the stem of its file.
    pub name: &'static str,
    /// The content of the scenario's file.
    pub text: &'static str,
}

macro_rules! include_builtins {
    ($($name:literal),*) => {
        &[$(Builtin { name: $name, text: include_asset!("examples/", $name, ".toml") }),*]
    };
}

/// Every built-in scenario.
pub const BUILTINS: &[Builtin] = include_builtins!(
    "landing",
    "landing-field",
    "pendulum",
    "cart-pole",
    "wing-rock",
    "aircraft",
    "levitation",
    "reactor",
    "arm",
    "crane",
    "tanks",
    "hummingbird",
    "crazyflie",
    "hexarotor"
);

/// Built-in files that are incomplete, and can only be included.
const INCLUDE_ONLY: &[Builtin] = include_builtins!("multirotor");

impl Builtin {
    /// The built-in file called `name`.
    ///
    /// # Errors
    /// If there is none.
    pub fn find(name: &str) -> Result<Self> {
        let found = BUILTINS.iter().chain(INCLUDE_ONLY).find(|builtin| builtin.name == name);
        found.copied().ok_or_else(|| {
            let message = format!("there is no built-in scenario `{name:.60}`");
            Error::input(message, Self::describe_choices())
        })
    }

    /// A phrase that lists the built-in scenarios, for the help of an error.
    pub fn describe_choices() -> String {
        let names: Vec<_> = BUILTINS.iter().map(|builtin| builtin.name).collect();
        format!("the built-in scenarios are {}", names.join(", "))
    }
}
